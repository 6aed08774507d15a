#include "ops/kernels/copy/plane_copy.hpp"

#include <algorithm>

#include "ops/kernels/copy/runs.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/copy/plane_copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

#ifndef ONNXRUN_PLANE_COPY_SCALAR
#define ONNXRUN_PLANE_COPY_SCALAR
namespace onnxrun {
namespace {

template <class Run>
HWY_NOINLINE void copy_runs(const Plane& plane, const std::byte* source, std::byte* target) {
  const auto [rows, columns, bytes] = plane;
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::byte* from = source + row * rows.source;
    std::byte* to = target + row * rows.target;
#pragma GCC unroll 2
    for (int64_t left = columns.count; left > 0; --left) {
      Run::move(from, to, bytes);
      from += columns.source;
      to += columns.target;
    }
  }
}

}  // namespace
}  // namespace onnxrun
#endif

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* source) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(source));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> vector, D d, std::byte* target) {
  hn::StoreU(vector, d, reinterpret_cast<hn::TFromD<D>*>(target));
}

// Covers [0, count) with pieces of `size` <= count. The last one steps back to fit, which spares
// every kernel here a tail: copying an element twice does no harm.
template <class Body>
HWY_INLINE void cover(int64_t count, int64_t size, const Body& body) {
  for (int64_t first = 0; first < count; first += size) body(std::min(first, count - size));
}

// Transposes a vector's count of source rows by 16 bytes. Loading block by block leaves only
// shuffles within blocks, which are cheap on every target.
template <class D>
HWY_INLINE void transpose_tile(D d, const std::byte* source, int64_t source_stride,
                               std::byte* target, int64_t target_stride) {
  constexpr int kSide = 16 / sizeof(hn::TFromD<D>);
  hn::Vec<D> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] = load_blocks(d, source + i * source_stride, kSide * source_stride);
  }
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    hn::Vec<D> mixed[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(rows[i], d, target + i * target_stride);
}

// The source is dense along rows and the target along columns.
template <class D>
HWY_NOINLINE void transpose(const Plane& plane, const std::byte* source, std::byte* target) {
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const CopyAxis rows = plane.rows;
  const CopyAxis columns = plane.columns;
  if (rows.count < kSide || columns.count < kSide) {
    return copy_runs<ExactRun<kWidth>>(plane, source, target);
  }
  if constexpr (kLanes > kSide) {
    if (columns.count < kLanes) return transpose<hn::Half<D>>(plane, source, target);
  }
  // A band of columns keeps its source lines in the first cache until all their rows are done.
  constexpr int64_t kBand = 128;
  for (int64_t band = 0; band < columns.count; band += kBand) {
    const int64_t end = std::min(band + kBand, columns.count);
    for (int64_t next_row = 0; next_row < rows.count; next_row += kSide) {
      const int64_t row = std::min(next_row, rows.count - kSide);
      for (int64_t next = band; next < end; next += kLanes) {
        const int64_t column = std::min(next, columns.count - kLanes);
        transpose_tile(D(), source + row * kWidth + column * columns.source, columns.source,
                       target + row * rows.target + column * kWidth, rows.target);
      }
    }
  }
}

// Source rows a large power of two apart compete for the same few places in the cache, so blocks
// of them are first gathered side by side.
template <class D>
void transpose_gathered(const Plane& plane, const std::byte* source, std::byte* target) {
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  constexpr int64_t kRunBytes = 256;
  constexpr int64_t kRuns = 64;
  constexpr int64_t kRows = kRunBytes / kWidth;
  if (plane.rows.count < kRows) return transpose<D>(plane, source, target);
  const hn::ScalableTag<uint8_t> bytes;
  HWY_ALIGN std::byte block[kRuns * kRunBytes];
  for (int64_t column = 0; column < plane.columns.count; column += kRuns) {
    const int64_t runs = std::min(kRuns, plane.columns.count - column);
    const Plane part = {{kRows, kWidth, plane.rows.target}, {runs, kRunBytes, kWidth}, kWidth};
    cover(plane.rows.count, kRows, [&](int64_t row) HWY_ATTR {
      for (int64_t run = 0; run < runs; ++run) {
        const std::byte* from = source + (column + run) * plane.columns.source + row * kWidth;
#pragma GCC unroll 16
        for (size_t at = 0; at < kRunBytes; at += hn::Lanes(bytes)) {
          store(load(bytes, from + at), bytes, block + run * kRunBytes + at);
        }
      }
      transpose<D>(part, block, target + row * plane.rows.target + column * kWidth);
    });
  }
}

// A transpose into kCount adjacent columns, as from planes to pixels.
template <class T, int kCount>
void interleave(const Plane& plane, const std::byte* source, std::byte* target) {
  const hn::ScalableTag<T> d;
  if (plane.rows.count < hn::Lanes(d) || plane.columns.count != kCount) {
    return copy_runs<ExactRun<sizeof(T)>>(plane, source, target);
  }
  const int64_t stride = plane.columns.source;
  cover(plane.rows.count, hn::Lanes(d), [&](int64_t row) HWY_ATTR {
    const std::byte* from = source + row * sizeof(T);
    T* to = reinterpret_cast<T*>(target) + row * kCount;
    if constexpr (kCount == 2) {
      hn::StoreInterleaved2(load(d, from), load(d, from + stride), d, to);
    } else if constexpr (kCount == 3) {
      hn::StoreInterleaved3(load(d, from), load(d, from + stride), load(d, from + 2 * stride), d,
                            to);
    } else {
      hn::StoreInterleaved4(load(d, from), load(d, from + stride), load(d, from + 2 * stride),
                            load(d, from + 3 * stride), d, to);
    }
  });
}

// The opposite: a transpose out of kCount adjacent rows.
template <class T, int kCount>
void deinterleave(const Plane& plane, const std::byte* source, std::byte* target) {
  const hn::ScalableTag<T> d;
  if (plane.columns.count < hn::Lanes(d) || plane.rows.count != kCount) {
    return copy_runs<ExactRun<sizeof(T)>>(plane, source, target);
  }
  const int64_t stride = plane.rows.target;
  cover(plane.columns.count, hn::Lanes(d), [&](int64_t column) HWY_ATTR {
    const T* from = reinterpret_cast<const T*>(source) + column * kCount;
    hn::Vec<decltype(d)> rows[kCount];
    if constexpr (kCount == 2) {
      hn::LoadInterleaved2(d, from, rows[0], rows[1]);
    } else {
      hn::LoadInterleaved3(d, from, rows[0], rows[1], rows[2]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) store(rows[i], d, target + i * stride + column * sizeof(T));
  });
}

// Dense target rows from source elements kStep apart: repeated, reversed or every other one.
template <class T, int kStep, class D = hn::ScalableTag<T>>
HWY_NOINLINE void stepped(const Plane& plane, const std::byte* source, std::byte* target) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  constexpr int64_t kWidth = sizeof(T);
  const D d;
  const CopyAxis rows = plane.rows;
  const int64_t count = plane.columns.count;
  if (count < kLanes) {
    if constexpr (kLanes * kWidth > 16)
      return stepped<T, kStep, hn::Half<D>>(plane, source, target);
    return copy_runs<ExactRun<kWidth>>(plane, source, target);
  }
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::byte* from = source + row * rows.source;
    std::byte* to = target + row * rows.target;
    T first;
    std::memcpy(&first, from, kWidth);
    cover(count, kLanes, [&](int64_t column) HWY_ATTR {
      const std::byte* at = from + column * kStep * kWidth;
      if constexpr (kStep == 0) {
        store(hn::Set(d, first), d, to + column * kWidth);
      } else if constexpr (kStep == -1) {
        store(hn::Reverse(d, load(d, at - (kLanes - 1) * kWidth)), d, to + column * kWidth);
      } else {
        // The upper half is loaded one element early, so as not to read past the last.
        const auto upper = hn::Reverse2(d, load(d, at + (kLanes - 1) * kWidth));
        store(hn::ConcatEven(d, upper, load(d, at)), d, to + column * kWidth);
      }
    });
  }
}

template <class T>
PlaneCopy choose_for(const Plane& plane) {
  constexpr int64_t kWidth = sizeof(T);
  const auto& [rows, columns, bytes] = plane;
  if (rows.source == kWidth && columns.count == 2 && rows.target == 2 * kWidth)
    return interleave<T, 2>;
  if (columns.source == 0) return stepped<T, 0>;
  if (rows.source == kWidth) {
    if constexpr (kWidth == 1 || kWidth == 4) {
      if (columns.count == 3 && rows.target == 3 * kWidth) return interleave<T, 3>;
      if (columns.count == 4 && rows.target == 4 * kWidth &&
          rows.count >= hn::Lanes(hn::ScalableTag<T>()))
        return interleave<T, 4>;
      if (rows.count == 3 && columns.source == 3 * kWidth) return deinterleave<T, 3>;
    }
    if (rows.count == 2 && columns.source == 2 * kWidth) return deinterleave<T, 2>;
    using D = hn::CappedTag<T, 16>;
    return columns.source % 1024 == 0 && columns.count > 16 ? transpose_gathered<D> : transpose<D>;
  }
  if constexpr (kWidth == 4) {
    if (columns.source == -kWidth) return stepped<T, -1>;
    if (columns.source == 2 * kWidth) return stepped<T, 2>;
  }
  return nullptr;
}

PlaneCopy choose_vector_copy(const Plane& plane) {
  switch (plane.bytes) {
    case 1: return choose_for<uint8_t>(plane);
    case 2: return choose_for<uint16_t>(plane);
    case 4: return choose_for<uint32_t>(plane);
    case 8: return choose_for<uint64_t>(plane);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

PlaneCopy choose_plane_copy(DType dtype, const Plane& plane) {
  if (dtype != DType::string && plane.columns.target == plane.bytes) {
    if (const PlaneCopy copy = ONNXRUN_DISPATCH(choose_vector_copy)(plane)) return copy;
  }
  return dispatch_run(dtype, plane.bytes, []<class Run>(Run) { return &copy_runs<Run>; });
}

}  // namespace onnxrun
#endif
