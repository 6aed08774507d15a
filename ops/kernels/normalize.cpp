#include "ops/kernels/normalize.hpp"

#include "ops/kernels/copy/strided_copy.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/normalize.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <utility>

#include "ops/kernels/simd/line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void softmax(Line<T> line, const T* x, T* y, bool logarithm) {
  const hn::ScalableTag<T> d;
  const auto top = line.max([=](auto at) { return at.load(x); });
  const auto one = splat<T>(1);
  const int64_t next_line = (line.is_row ? line.steps : 1) * kLanesOf<T>;
  auto maxima = hn::Zero(d);
  const auto total = line.template sum<1>([&](auto at) {
    // This pass is the one with time to wait for memory.
    hwy::Prefetch(x + next_line + at.offset);
    hwy::Prefetch(y + next_line + at.offset);
    const auto shifted = at.pad(hn::Sub(at.load(x), top), -1);
    const auto power = exp_of_negative(d, shifted);
    if (!logarithm) {
      at.store(power, y);
      return power;
    }
    // The maximum's own 1 stays out of the sum, so that a near certainty keeps its precision.
    const auto is_top = hn::Eq(shifted, hn::Zero(d));
    maxima = hn::Add(maxima, hn::IfThenElseZero(is_top, one));
    return hn::IfThenZeroElse(is_top, power);
  });
  if (logarithm) {
    const auto shift = log1p(d, hn::Add(total, hn::Sub(line.sum_of(maxima), one)));
    line.each([=](auto at) { at.store(hn::Sub(hn::Sub(at.load(x), top), shift), y); });
  } else {
    const auto factor = hn::Div(one, total);
    line.each([=](auto at) { at.store(hn::Mul(at.load(y), factor), y); });
  }
}

/// Divides by the largest magnitude first, so that the sum neither overflows nor vanishes.
template <class T>
HWY_INLINE void unit_norm(Line<T> line, const T* x, T* y, bool euclidean) {
  const auto top = line.max([=](auto at) { return hn::Abs(at.load(x)); });
  const auto bounded = hn::Min(hn::Max(top, splat(std::numeric_limits<T>::min())),
                               splat(1 / std::numeric_limits<T>::min()));
  const auto shrink = hn::Div(splat<T>(1), bounded);
  const auto total = line.template sum<2>([=](auto at) {
    const auto scaled = hn::Mul(at.load(x), shrink);
    return euclidean ? hn::Mul(scaled, scaled) : hn::Abs(scaled);
  });
  const auto norm = euclidean ? hn::Sqrt(total) : total;
  const auto factor = hn::IfThenZeroElse(hn::Eq(norm, splat<T>(0)), hn::Div(splat<T>(1), norm));
  line.each([=](auto at) { at.store(hn::Mul(hn::Mul(at.load(x), shrink), factor), y); });
}

template <class T>
HWY_NOINLINE void affine_stretch(const T* x, T* y, int64_t length, T mean, T factor, T bias) {
  Line<T>::row(length).each([=](auto at) {
    at.store(hn::MulAdd(hn::Sub(at.load(x), splat(mean)), splat(factor), splat(bias)), y);
  });
}

/// The variance comes from a second pass: the mean of squares less the squared mean cancels.
template <class T>
HWY_INLINE void standardize(const Normalization<T>& task, Line<T> line, const T* x, T* y,
                            int64_t index) {
  const auto count = splat(static_cast<T>(task.length));
  const auto mean = task.kind == Normalization<T>::Kind::rms
                        ? splat<T>(0)
                        : hn::Div(line.sum([=](auto at) { return at.load(x); }), count);
  const auto squares = line.sum([=](auto at) {
    const auto deviation = hn::Sub(at.load(x), mean);
    return hn::Mul(deviation, deviation);
  });
  const auto factor =
      hn::Div(splat<T>(1), hn::Sqrt(hn::Add(hn::Div(squares, count), splat(task.epsilon))));

  const Place<T, false> statistics{0, index, line.is_row ? 1 : line.width};
  if (task.mean) statistics.store(mean, task.mean);
  if (task.inverse_deviation) statistics.store(factor, task.inverse_deviation);

  const T* scale = task.scale;
  const T* bias = task.bias;
  if (task.groups > 0) {
    const int64_t stretch = task.length / task.channels;
    const int64_t first = index % task.groups * task.channels;
    for (int64_t c = 0; c < task.channels; ++c) {
      affine_stretch(x + c * stretch, y + c * stretch, stretch, hn::GetLane(mean),
                     hn::GetLane(factor) * scale[first + c], bias[first + c]);
    }
    return;
  }
  line.each([=](auto at) {
    auto value = hn::Mul(hn::Sub(at.load(x), mean), factor);
    if (scale) value = hn::Mul(value, line.is_row ? at.load(scale) : splat(scale[at.step]));
    if (bias) value = hn::Add(value, line.is_row ? at.load(bias) : splat(bias[at.step]));
    at.store(value, y);
  });
}

template <class T>
[[gnu::flatten]] HWY_NOINLINE void normalize_line(const Normalization<T>& task, const Line<T>& line,
                                                  int64_t offset, int64_t index) {
  using Kind = typename Normalization<T>::Kind;
  const T* x = task.x + offset;
  T* y = task.y + offset;
  switch (task.kind) {
    case Kind::softmax:
    case Kind::log_softmax: return softmax(line, x, y, task.kind == Kind::log_softmax);
    case Kind::l1:
    case Kind::l2: return unit_norm(line, x, y, task.kind == Kind::l2);
    default: return standardize(task, line, x, y, index);
  }
}

constexpr int64_t kTurnedElements = 4096;

/// Short rows and few columns would leave most lanes empty, so a few slabs at a time are turned
/// into many columns, or else into long rows.
template <class T>
void normalize_turned(const Normalization<T>& task, ThreadPool& pool) {
  const int64_t slab = task.length * task.inner;
  const int64_t at_once = kTurnedElements / slab;
  const bool into_rows = task.length > 2 * kLanesOf<T>;
  pool.for_ranges(
      ceil_div(task.outer, at_once), 0.4 * at_once * slab, [&](size_t first, size_t last, size_t) {
        HWY_ALIGN T turned[kTurnedElements];
        for (int64_t start = first * at_once; start < last * at_once; start += at_once) {
          const Shape shape{std::min(at_once, task.outer - start), task.length, task.inner};
          const int64_t lines = shape[0] * task.inner;
          const Shape dense{slab, task.inner, 1};
          const Shape strides =
              into_rows ? Shape{slab, 1, task.length} : Shape{task.inner, lines, 1};
          StridedCopy(kDTypeOf<T>, shape, dense, strides)(task.x + start * slab, turned);
          Normalization<T> part = task;
          part.x = part.y = turned;
          for (int64_t i = 0; i < lines; i += into_rows ? 1 : kLanesOf<T>) {
            const auto line =
                into_rows ? Line<T>::row(task.length)
                          : Line<T>::columns(task.length, lines, std::min(kLanesOf<T>, lines - i));
            normalize_line(part, line, into_rows ? i * task.length : i, start * task.inner + i);
          }
          StridedCopy(kDTypeOf<T>, shape, strides, dense)(turned, task.y + start * slab);
        }
      });
}

constexpr int64_t kLongestGathered = 1024;

/// Rows a large power of two apart compete for the same few places in the cache, so each pass over
/// their columns would go to memory. These are gathered side by side first.
template <class T>
HWY_NOINLINE void normalize_gathered(Normalization<T> task, const Line<T>& line, int64_t offset,
                                     int64_t index) {
  const hn::ScalableTag<T> d;
  HWY_ALIGN T strip[kLongestGathered * kLanesOf<T>];
  const T* x = std::exchange(task.x, strip) + offset;
  T* y = std::exchange(task.y, strip) + offset;
  for (int64_t i = 0; i < task.length; ++i) {
    hwy::Prefetch(x + i * line.stride + kLanesOf<T>);
    hn::Store(hn::LoadU(d, x + i * line.stride), d, strip + i * kLanesOf<T>);
  }
  normalize_line(task, Line<T>::columns(task.length, kLanesOf<T>, kLanesOf<T>), 0, index);
  for (int64_t i = 0; i < task.length; ++i) {
    hn::StoreU(hn::Load(d, strip + i * kLanesOf<T>), d, y + i * line.stride);
  }
}

template <class T>
void normalize_lines(const Normalization<T>& task, ThreadPool& pool) {
  const int64_t slab = task.length * task.inner;
  const bool narrow = task.inner == 1 ? task.length <= kLanesOf<T> : task.inner <= kLanesOf<T> / 2;
  if (narrow && task.groups == 0 && slab > 0 && slab <= kTurnedElements &&
      task.outer * slab >= 256) {
    return normalize_turned(task, pool);
  }
  const bool competing =
      task.inner * sizeof(T) % 1024 == 0 && task.length > 32 && task.length <= kLongestGathered;
  for_each_line<T>(task.outer, task.length, task.inner, 2.5, pool,
                   [&](const Line<T>& line, int64_t offset, int64_t index) {
                     if (competing) return normalize_gathered(task, line, offset, index);
                     normalize_line(task, line, offset, index);
                   });
}

template <class T>
void channel_affine(const FixedNormalization<T>& task, ThreadPool& pool) {
  const bool by_rows = task.inner == 1;
  const int64_t length = by_rows ? task.channels : task.inner;
  const int64_t rows = by_rows ? task.outer : task.outer * task.channels;
  pool.for_ranges(rows, 3 + 0.08 * length, [&](size_t first, size_t last, size_t) {
    for (size_t row = first, c = first % task.channels; row < last; ++row) {
      const T* x = task.x + row * length;
      T* y = task.y + row * length;
      if (by_rows) {
        Line<T>::row(length).each([&](auto at) {
          const auto centred = hn::Sub(at.load(x), at.load(task.mean));
          at.store(hn::MulAdd(centred, at.load(task.factor), at.load(task.bias)), y);
        });
      } else {
        affine_stretch(x, y, length, task.mean[c], task.factor[c], task.bias[c]);
        if (++c == task.channels) c = 0;
      }
    }
  });
}

void normalize_floats(const Normalization<float>& task, ThreadPool& pool) {
  normalize_lines(task, pool);
}
void channel_affine_floats(const FixedNormalization<float>& task, ThreadPool& pool) {
  channel_affine(task, pool);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

// float64 is rare, so it is compiled for the baseline instruction set alone.
void normalize(const Normalization<float>& task, ThreadPool& pool) {
  ONNXRUN_DISPATCH(normalize_floats)(task, pool);
}
void normalize(const Normalization<double>& task, ThreadPool& pool) {
  HWY_STATIC_DISPATCH(normalize_lines)(task, pool);
}
void normalize(const FixedNormalization<float>& task, ThreadPool& pool) {
  ONNXRUN_DISPATCH(channel_affine_floats)(task, pool);
}
void normalize(const FixedNormalization<double>& task, ThreadPool& pool) {
  HWY_STATIC_DISPATCH(channel_affine)(task, pool);
}

}  // namespace onnxrun
#endif
