#include "ops/kernels/conv/narrow_stencil.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/winograd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/narrow_stencil.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Kind = Stencil::Kind;

// The vectors that are computed together, to have enough independent sums.
constexpr size_t kTogether = 4;

// How lines are cut, and a thread's memory: some rows of floats, and then a list of lines.
struct Stretches {
  explicit Stretches(const Stencil& stencil) {
    // A few such rows stay in the first-level cache.
    constexpr int64_t kFloats = 1024;
    // Whole vectors may run this far past a row's end.
    constexpr size_t kSlack = (kTogether + 2) * kAlignment / sizeof(float);
    const Window& window = stencil.window;
    const int64_t extent = window.extent(window.rank() - 1);
    const int64_t stride = window.strides.back();
    const auto channels = static_cast<int64_t>(stencil.channels);
    pixels = std::min(window.output.back(), ceil_div(std::max(kFloats / channels, extent), stride));
    per_line = ceil_div(window.output.back(), pixels);
    row_size = round_up<size_t>((pixels * stride + extent) * channels + kSlack, kAlignment);
    rows = 2 + (stencil.kind == Kind::weighted ? max_source_lines(window) : 1);
    bytes = rows * row_size * sizeof(float) +
            round_up(max_source_lines(window) * sizeof(SourceLine), kAlignment);
  }

  int64_t pixels;
  size_t per_line;
  size_t row_size;
  size_t rows;
  size_t bytes;
};

// Folds the rows at row(0), ..., row(count - 1) into `target`, and fetches what lies `ahead` of
// them, unless that is 0.
template <bool kMaximum, class Row>
HWY_INLINE void fold_rows(float neutral, size_t count, size_t length, size_t ahead, float* target,
                          const Row& row) {
  const Floats d;
  const auto fold = [](FloatVector x, FloatVector sum)
                        HWY_ATTR { return kMaximum ? hn::Max(x, sum) : hn::Add(x, sum); };
  if (length < kFloatLanes) {
    FloatVector result = hn::Set(d, neutral);
    for (size_t i = 0; i < count; ++i) result = fold(load_up_to(row(i), length), result);
    return store_up_to(result, target, length);
  }
  for (size_t first = 0; first < length; first += kTogether * kFloatLanes) {
    // The last vectors go back to fit.
    size_t at[kTogether];
    FloatVector results[kTogether];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kTogether; ++v) {
      at[v] = std::min(first + v * kFloatLanes, length - kFloatLanes);
      results[v] = hn::Set(d, neutral);
    }
    for (size_t i = 0; i < count; ++i) {
      const float* source = row(i);
      if (ahead > 0) {
        ONNXRUN_UNROLLED
        for (const size_t offset : at) __builtin_prefetch(source + offset + ahead);
      }
      ONNXRUN_UNROLLED
      for (size_t v = 0; v < kTogether; ++v)
        results[v] = fold(hn::LoadU(d, source + at[v]), results[v]);
    }
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kTogether; ++v) hn::StoreU(results[v], d, target + at[v]);
  }
}

template <class Row>
HWY_INLINE void fold_rows(bool is_maximum, float neutral, size_t count, size_t length, size_t ahead,
                          float* target, const Row& row) {
  is_maximum ? fold_rows<true>(neutral, count, length, ahead, target, row)
             : fold_rows<false>(neutral, count, length, ahead, target, row);
}

// Bytes are pooled as the floats 0 to 255. Flipping the top bit of a signed one keeps their order.
void fold_bytes(const uint8_t* x, std::span<const SourceLine> lines, size_t line_size, uint8_t flip,
                size_t length, float* target) {
  const hn::Rebind<uint8_t, Floats> bytes;
  const hn::RebindToSigned<Floats> words;
  for_vectors(length, [&](size_t at, size_t count) HWY_ATTR {
    auto most = hn::Zero(bytes);
    for (const SourceLine& source : lines) {
      const auto next = load_up_to(bytes, x + source.line * line_size + at, count);
      most = hn::Max(most, hn::Xor(next, hn::Set(bytes, flip)));
    }
    store_up_to(hn::ConvertTo(Floats(), hn::PromoteTo(words, most)), target + at, count);
  });
}

void store_bytes(const float* source, uint8_t flip, size_t length, uint8_t* y) {
  const hn::Rebind<uint8_t, Floats> bytes;
  const hn::RebindToSigned<Floats> words;
  for_vectors(length, [&](size_t at, size_t count) HWY_ATTR {
    const auto most = hn::DemoteTo(bytes, hn::ConvertTo(words, hn::LoadU(Floats(), source + at)));
    store_up_to(hn::Xor(most, hn::Set(bytes, flip)), bytes, y + at, count);
  });
}

// Each vector holds whole pixels, so that a lane is always in the same channel.
void filter_rows(const Stencil& stencil, const ConvOperands& operands,
                 std::span<const SourceLine> lines, const float* rows, size_t row_size,
                 size_t length, float* target) {
  const Floats d;
  const size_t channels = stencil.channels;
  const size_t step = kFloatLanes / channels * channels;
  const size_t taps = stencil.window.kernel.back();
  const size_t tap_step = stencil.window.dilations.back() * channels;
  HWY_ALIGN int32_t lane_channels[kFloatLanes];
  for (size_t i = 0; i < kFloatLanes; ++i)
    lane_channels[i] = i < channels ? i : lane_channels[i - channels];
  const auto repeated = hn::SetTableIndices(d, lane_channels);
  const FloatVector bias = operands.bias
                               ? hn::TableLookupLanes(load_up_to(operands.bias, channels), repeated)
                               : hn::Zero(d);
  for (size_t at = 0; at < length; at += kTogether * step) {
    FloatVector sums[kTogether];
    ONNXRUN_UNROLLED
    for (FloatVector& sum : sums) sum = bias;
    for (size_t line = 0; line < lines.size(); ++line) {
      const float* filter = operands.weights + lines[line].tap * taps * kFloatLanes;
      const float* x = rows + line * row_size + at;
      for (size_t tap = 0; tap < taps; ++tap, x += tap_step, filter += kFloatLanes) {
        const FloatVector weights = hn::TableLookupLanes(hn::LoadU(d, filter), repeated);
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kTogether; ++v)
          sums[v] = hn::MulAdd(hn::LoadU(d, x + v * step), weights, sums[v]);
      }
    }
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kTogether; ++v) hn::StoreU(sums[v], d, target + at + v * step);
  }
}

// Keeps every `stride`th pixel of a row, in place.
void subsample(float* row, size_t pixels, size_t channels, size_t stride) {
  const Floats d;
  if (channels == 1 && stride == 2) {
    for (size_t at = 0; at < pixels; at += kFloatLanes) {
      const float* pair = row + 2 * at;
      hn::Store(hn::ConcatEven(d, hn::Load(d, pair + kFloatLanes), hn::Load(d, pair)), d, row + at);
    }
    return;
  }
  for (size_t pixel = 1; pixel < pixels; ++pixel) {
    for (size_t i = 0; i < channels; ++i)
      row[pixel * channels + i] = row[pixel * stride * channels + i];
  }
}

void compute_stretches(const Stencil& stencil, const ConvOperands& operands, size_t first,
                       size_t last, float* memory, size_t thread) {
  const Window& window = stencil.window;
  const Stretches stretches(stencil);
  const size_t inner = window.rank() - 1;
  const size_t channels = stencil.channels;
  const size_t line_size = window.input[inner] * channels;
  const int64_t width = window.output[inner];
  const int64_t stride = window.strides[inner];
  const bool is_maximum = stencil.kind == Kind::maximum;
  const bool is_weighted = stencil.kind == Kind::weighted;
  const bool count_pads = stencil.kind == Kind::padded_mean;
  const bool is_bytes = stencil.dtype != DType::float32;
  const uint8_t flip = stencil.dtype == DType::int8 ? 0x80 : 0;
  const float neutral = is_maximum && !is_bytes ? -std::numeric_limits<float>::infinity() : 0;
  float* result = memory;
  float* counts = result + stretches.row_size;
  float* rows = counts + stretches.row_size;
  auto* list = reinterpret_cast<SourceLine*>(memory + stretches.rows * stretches.row_size);
  const size_t line_count = stencil.batch * window.output.elements(0, inner);
  // Short lines, read side by side, defeat the CPU's own fetching. This is a page or more on.
  const size_t next_line = inner > 0 ? window.strides[inner - 1] * line_size : line_size;
  const size_t ahead = round_up<size_t>(1024, next_line);

  // Stretches go down the lines first, which share their padding and their counts.
  for (size_t task = first; task < last;) {
    const int64_t x = task / line_count * stretches.pixels;
    const int64_t pixels = std::min(stretches.pixels, width - x);
    const int64_t start = window.source(inner, x);
    const int64_t padded = (pixels - 1) * stride + window.extent(inner);
    const int64_t before = std::clamp<int64_t>(-start, 0, padded);
    const size_t inside =
        std::clamp<int64_t>(window.input[inner] - start - before, 0, padded - before) * channels;
    const size_t from = inside > 0 ? (start + before) * channels : 0;
    const size_t positions = ((pixels - 1) * stride + 1) * channels;
    std::fill_n(memory, stretches.rows * stretches.row_size, neutral);
    for (int64_t i = 0; !is_maximum && !is_weighted && i < pixels; ++i)
      std::fill_n(counts + i * channels, channels, counted_taps(window, inner, x + i, count_pads));

    for (size_t line = task % line_count; line < line_count && task < last; ++line, ++task) {
      const std::span<const SourceLine> lines(list, source_lines(window, line, list));
      const size_t pixel = line * width + x;
      float* staged = rows + before * channels;
      if (is_weighted) {
        for (size_t i = 0; i < lines.size(); ++i) {
          std::copy_n(operands.x + lines[i].line * line_size + from, inside,
                      staged + i * stretches.row_size);
        }
        filter_rows(stencil, operands, lines, rows, stretches.row_size, positions, result);
      } else {
        if (is_bytes) {
          const auto* bytes = reinterpret_cast<const uint8_t*>(operands.x);
          fold_bytes(bytes + from, lines, line_size, flip, inside, staged);
        } else {
          fold_rows(is_maximum, neutral, lines.size(), inside, ahead, staged,
                    [&](size_t i) { return operands.x + lines[i].line * line_size + from; });
        }
        const size_t tap_step = window.dilations[inner] * channels;
        fold_rows(is_maximum, neutral, window.kernel[inner], round_up(positions, kFloatLanes), 0,
                  result, [&](size_t tap) { return rows + tap * tap_step; });
      }
      if (stride > 1) subsample(result, pixels, channels, stride);

      const size_t length = pixels * channels;
      if (is_bytes) {
        store_bytes(result, flip, length,
                    reinterpret_cast<uint8_t*>(operands.y) + pixel * channels);
        continue;
      }
      if (!is_maximum && !is_weighted) {
        const FloatVector outer = hn::Set(Floats(), counted_outer_taps(window, line, count_pads));
        for_each_vector(length, [&](size_t at, auto lanes) HWY_ATTR {
          const FloatVector divisor = hn::Mul(lanes.load(counts + at), outer);
          lanes.store(hn::Div(lanes.load(result + at), divisor), result + at);
        });
      }
      const bool dense = operands.y_stride == channels;
      onnxrun::transform_output(
          1, {.source = result,
              .target = operands.y + pixel * operands.y_stride,
              .length = dense ? length : channels,
              .repeats = dense ? 1 : static_cast<size_t>(pixels),
              .source_step = channels,
              .target_step = operands.y_stride,
              .addend = operands.addend ? operands.addend + pixel * channels : nullptr,
              .clamp = operands.clamp});
      if (operands.finish)
        operands.finish({pixel, static_cast<size_t>(pixels), 0, channels}, thread);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

using HWY_NAMESPACE::Stretches;

bool is_narrow(const Stencil& stencil) {
  const Window& window = stencil.window;
  const size_t inner = window.rank() - 1;
  const int64_t width = window.input[inner];
  const int64_t reach = (window.output[inner] - 1) * window.strides[inner] + window.extent(inner);
  // A filter loads a vector for each multiplication here, which pays for up to four channels.
  constexpr size_t kMostFilteredChannels = 4;
  if (stencil.kind == Stencil::Kind::weighted && stencil.channels > kMostFilteredChannels)
    return false;
  return stencil.channels > 0 && window.output[inner] > 0 &&
         std::max(reach, window.pads_begin[inner] + width) <= 2 * width &&
         window.strides[inner] < float_lanes() / stencil.channels;
}

size_t narrow_scratch_bytes(const Stencil& stencil) { return Stretches(stencil).bytes; }

void run_narrow(const Stencil& stencil, const ConvOperands& operands, std::byte* scratch,
                ThreadPool& pool) {
  constexpr double kNanosecondsPerTap = 0.02;
  const Window& window = stencil.window;
  const Stretches stretches(stencil);
  const double height = max_source_lines(window);
  const double taps = stencil.kind == Stencil::Kind::weighted ? height * window.kernel.back()
                                                              : height + window.kernel.back();
  const size_t lines = stencil.batch * window.output.elements(0, window.rank() - 1);
  pool.for_ranges(lines * stretches.per_line, kNanosecondsPerTap * stretches.row_size * taps,
                  [&](size_t first, size_t last, size_t thread) {
                    auto* memory = reinterpret_cast<float*>(scratch + thread * stretches.bytes);
                    ONNXRUN_DISPATCH(compute_stretches)
                    (stencil, operands, first, last, memory, thread);
                  });
}

}  // namespace onnxrun
#endif
