#include "ops/kernels/conv/transposed.hpp"

#include <algorithm>
#include <utility>

#include "runtime/base/interruption.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/transposed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/line-inl.hpp"
#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// One vector of channels of kPixels pixels, all of which a tap reaches unless there is but one.
template <int64_t kPixels, class Lanes>
HWY_INLINE void sum_tile(const TapSum& t, int64_t pixel, size_t group, size_t at, Lanes lanes) {
  const size_t channel = group * t.channels + at;
  const size_t source_step = t.groups * t.group_size;
  const float* source = t.source + pixel * source_step + group * t.group_size + at;
  const size_t panel = at / kPanelWidth * kPanelWidth;
  const size_t width = std::min(kPanelWidth, round_up(t.channels - panel, kFloatLanes));
  FloatVector sums[kPixels];
  ONNXRUN_UNROLLED
  for (int64_t i = 0; i < kPixels; ++i) {
    sums[i] =
        t.start ? lanes.load(t.start + (pixel + i) * t.start_step + channel) : hn::Zero(Floats());
  }
  for (const TapSum::Tap& tap : t.taps) {
    if (kPixels == 1 && (pixel < tap.pixels.first || pixel >= tap.pixels.last)) continue;
    const size_t weights = panel * t.filter_taps + tap.index * width + (at - panel);
    const FloatVector weight = t.filters ? hn::LoadU(Floats(), t.filters + weights) : splat(1.0F);
    ONNXRUN_UNROLLED
    for (int64_t i = 0; i < kPixels; ++i) {
      sums[i] = hn::MulAdd(lanes.load(source + tap.offset + i * source_step), weight, sums[i]);
    }
  }
  ONNXRUN_UNROLLED
  for (int64_t i = 0; i < kPixels; ++i) {
    lanes.store(clamped(sums[i], splat(t.clamp.low), splat(t.clamp.high)),
                t.target + (pixel + i) * t.target_step + channel);
  }
}

HWY_FLATTEN void sum_taps(const TapSum& given) {
  constexpr int64_t kTile = 8;
  const TapSum t = given;
  Interval reached{0, t.pixels};
  for (const TapSum::Tap& tap : t.taps) {
    reached = {std::max(reached.first, tap.pixels.first), std::min(reached.last, tap.pixels.last)};
  }
  for (int64_t pixel = 0; pixel < t.pixels;) {
    const bool is_tile = pixel >= reached.first && pixel + kTile <= reached.last;
    for (size_t group = 0; group < t.groups; ++group) {
      for_each_vector(t.channels, [&](size_t at, auto lanes) HWY_ATTR {
        is_tile ? sum_tile<kTile>(t, pixel, group, at, lanes)
                : sum_tile<1>(t, pixel, group, at, lanes);
      });
    }
    pixel += is_tile ? kTile : 1;
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

StridedConvTranspose::StridedConvTranspose(const Filters& filters, size_t batch,
                                           const Window& window, const Window& computed,
                                           Spreading spreading)
    : filters_(filters),
      window_(window),
      band_(computed),
      spreading_(spreading),
      batch_(batch),
      band_images_(batch),
      band_height_(window.input[0]) {
  if (spreading == Spreading::depthwise) {
    // The input is the one set, of one group.
    filters_.outputs = channels_ = std::exchange(filters_.groups, 1);
    return;
  }
  const bool by_phases = spreading == Spreading::phases;
  channels_ = filters.outputs / (by_phases ? window.strides : window.kernel).elements();
  // A band's sets should stay in the second-level cache, but each band reads all the weights again.
  constexpr size_t kCachedFloats = 1 << 16;
  const size_t fewest = std::max(kCachedFloats, 4 * packed_size(filters));
  const size_t line = computed.output.elements(1) * filters.groups * filters.outputs;
  const auto least = static_cast<int64_t>(ceil_div(fewest, std::max<size_t>(line, 1)));
  if (least <= computed.output[0]) band_images_ = 1;
  // Neighbouring bands both compute these lines, which are to be few of a band's.
  const int64_t stride = window.strides[0];
  const int64_t overlap = ceil_div(window.extent(0), stride) - 1;
  const int64_t lines = std::max(least, 12 * overlap);
  const bool tiles =
      overlap == 0 && window.pads_begin[0] == 0 && window.input[0] == computed.input[0] * stride;
  if (2 * lines > computed.input[0] || (by_phases && !tiles)) return;
  // The last band goes back to fit, so even bands waste least.
  const int64_t count = ceil_div(computed.input[0], computed.input[0] / lines);
  band_.input[0] = band_.output[0] = count + overlap;
  band_height_ = count * stride;
}

StridedConvTranspose::Band StridedConvTranspose::band_at(size_t index) const {
  const int64_t height = window_.input[0];
  const int64_t stride = window_.strides[0];
  const int64_t pad = window_.pads_begin[0];
  // With the pad added, bands start on multiples of the stride.
  const bool is_whole = band_.input[0] == window_.output[0];
  const int64_t lead = is_whole ? 0 : pad - floor_div(pad, stride) * stride;
  const size_t per_image = ceil_div(height + lead, band_height_);
  const size_t image = index / per_image * band_images_;
  const int64_t start = static_cast<int64_t>(index % per_image) * band_height_ - lead;
  const int64_t first = std::max<int64_t>(start, 0);
  const int64_t source = std::clamp<int64_t>(floor_div(first + pad - window_.extent(0), stride) + 1,
                                             0, window_.output[0] - band_.input[0]);
  const size_t first_pixel = (image * window_.output[0] + source) * window_.output.elements(1);
  Band band{first_pixel, window_};
  band.window.input[0] = std::min(start + band_height_, height) - first;
  band.window.pads_begin[0] += first - source * stride;
  return band;
}

size_t StridedConvTranspose::bias_floats() const {
  return round_up(filters_.groups * filters_.outputs, kAlignment / sizeof(float));
}

size_t StridedConvTranspose::sets_floats() const {
  if (spreading_ == Spreading::depthwise) return 0;
  Shape shape = band_.output;
  shape.push_back(band_images_ * filters_.groups * filters_.outputs);
  return round_up(checked_product(shape.elements()), kAlignment / sizeof(float));
}

size_t StridedConvTranspose::scratch_bytes(const Convolution& convolution) const {
  return checked_product(bias_floats() + sets_floats(), sizeof(float)) +
         convolution.scratch_bytes();
}

void StridedConvTranspose::interleave(const Window& window, const float* sets, size_t line,
                                      Interval x, float* y, size_t y_stride) const {
  const size_t groups = filters_.groups;
  const size_t outputs = filters_.outputs;
  const int64_t inner_stride = window.strides.back();
  size_t computed = 0;
  size_t phase = 0;
  size_t rest = line * window.input.back() + x.first;
  size_t pixels_below = 1;
  size_t phases_below = 1;
  for (size_t axis = window.rank(); axis-- > 0;) {
    const int64_t stride = window.strides[axis];
    // The convolution leaves out the pixels that would give only padding.
    const int64_t skipped = floor_div(window_.pads_begin[axis], stride) * stride;
    const int64_t place = rest % window.input[axis] + window.pads_begin[axis] - skipped;
    computed += place / stride * pixels_below;
    phase += place % stride * phases_below;
    rest /= window.input[axis];
    pixels_below *= band_.output[axis];
    phases_below *= stride;
  }
  const float* source = sets + (rest * pixels_below + computed) * groups * outputs +
                        (phase - phase % inner_stride) * channels_;
  const bool dense = groups == 1 && y_stride == channels_;
  // Along a line the phases go round, and then comes the next computed pixel.
  for (size_t first = phase % inner_stride; x.size() > 0; source += groups * outputs, first = 0) {
    const size_t count = std::min<size_t>(inner_stride - first, x.size());
    if (dense) std::copy_n(source + first * channels_, count * channels_, y + x.first * y_stride);
    for (size_t i = 0; !dense && i < count; ++i) {
      const float* from = source + (first + i) * channels_;
      float* to = y + (x.first + i) * y_stride;
      if (channels_ == 1) {
        for (size_t group = 0; group < groups; ++group) to[group] = from[group * outputs];
        continue;
      }
      for (size_t group = 0; group < groups; ++group)
        std::copy_n(from + group * outputs, channels_, to + group * channels_);
    }
    x.first += count;
  }
}

// The line of the sets that a tap on the outer axes takes to a line of the result, if any.
std::optional<int64_t> StridedConvTranspose::source_line(const Window& window, int64_t line,
                                                         int64_t tap) const {
  int64_t source = 0;
  int64_t lines_below = 1;
  for (size_t axis = window.rank() - 1; axis-- > 0;) {
    const int64_t place =
        line % window.input[axis] - window.source(axis, 0, tap % window.kernel[axis]);
    const int64_t stride = window.strides[axis];
    if (place < 0 || place % stride != 0 || place / stride >= band_.output[axis])
      return std::nullopt;
    source += place / stride * lines_below;
    lines_below *= band_.output[axis];
    line /= window.input[axis];
    tap /= window.kernel[axis];
  }
  return source + line * lines_below;
}

void StridedConvTranspose::col2im(const Window& window, const float* sets, size_t line, Interval x,
                                  float* y, const ConvOperands& operands) const {
  const size_t inner = window.rank() - 1;
  const int64_t pixel_size = filters_.groups * filters_.outputs;
  const int64_t stride = window.strides[inner];
  const int64_t width = band_.output[inner];
  const int64_t outer_taps = window.kernel.elements(0, inner);
  const bool is_depthwise = spreading_ == Spreading::depthwise;
  // Pixels a stride apart are reached by the same taps.
  for (int64_t first = x.first; first < std::min(x.last, x.first + stride); ++first) {
    TapSum::Tap taps[16];
    size_t count = 0;
    TapSum sum{.source = sets,
               .groups = filters_.groups,
               .group_size = filters_.outputs,
               .channels = channels_,
               .pixels = ceil_div(x.last - first, stride),
               .start = operands.bias,
               .target = y + first * operands.y_stride,
               .target_step = static_cast<size_t>(stride) * operands.y_stride,
               .filters = is_depthwise ? operands.filters : nullptr,
               .filter_taps = filters_.taps};
    const auto flush = [&] {
      sum.taps = {taps, std::exchange(count, 0)};
      ONNXRUN_DISPATCH(sum_taps)(sum);
      sum.start = sum.target;
      sum.start_step = sum.target_step;
    };
    // Without dilation, only every so many taps can reach them.
    const bool is_dense = window.dilations[inner] == 1;
    const int64_t reach = first + window.pads_begin[inner];
    const int64_t first_tap = is_dense ? reach - floor_div(reach, stride) * stride : 0;
    for (int64_t outer_tap = 0; outer_tap < outer_taps; ++outer_tap) {
      const std::optional<int64_t> source = source_line(window, line, outer_tap);
      for (int64_t tap = first_tap; source && tap < window.kernel[inner];
           tap += is_dense ? stride : 1) {
        const int64_t place = first - window.source(inner, 0, tap);
        if (place % stride != 0) continue;
        if (count == std::size(taps)) flush();
        const int64_t column = place / stride;
        const int64_t index = outer_tap * window.kernel[inner] + tap;
        const int64_t set = is_depthwise ? 0 : index * channels_;
        taps[count++] = {
            (*source * width + column) * pixel_size + set, {-column, width - column}, index};
      }
    }
    sum.clamp = operands.clamp;
    flush();
  }
}

void StridedConvTranspose::run(const Convolution& convolution, const ConvOperands& operands,
                               std::byte* scratch, ThreadPool& pool) const {
  auto* bias = reinterpret_cast<float*>(scratch);
  float* sets = bias + bias_floats();
  ConvOperands computed = operands;
  computed.y = sets;
  computed.y_stride = filters_.groups * filters_.outputs;
  computed.finish = {};
  const bool by_phases = spreading_ == Spreading::phases;
  if (!by_phases) {
    computed.bias = nullptr;
    computed.clamp = {};
  } else if (operands.bias) {
    for (size_t column = 0; column < computed.y_stride; column += channels_) {
      std::copy_n(operands.bias + column / filters_.outputs * channels_, channels_, bias + column);
    }
    computed.bias = bias;
  }

  const size_t results = filters_.groups * channels_;
  // Col2im passes over a stretch of a line once for each phase, so that should stay in cache.
  constexpr size_t kStretchFloats = 4 << 10;
  const size_t stretch = std::max<size_t>(kStretchFloats / results, 16 * window_.strides.back());
  const double taps = by_phases ? 1 : 1.0 * window_.kernel.elements() / window_.strides.elements();
  const double nanoseconds = 1 + 0.1 * results * std::max(taps, 1.0);
  for (size_t index = 0, done = 0; done < batch_ * window_.input.elements(); ++index) {
    const Band band = band_at(index);
    const size_t pixels = band_images_ * band.window.input.elements();
    const size_t width = band.window.input.back();
    const float* source = operands.x;
    if (spreading_ != Spreading::depthwise) {
      check_interruption();
      computed.x = operands.x + band.first_input * filters_.groups * filters_.inputs;
      convolution.run(computed, reinterpret_cast<std::byte*>(sets + sets_floats()), pool);
      source = sets;
    }
    pool.for_ranges(pixels, nanoseconds, [&](size_t first, size_t last, size_t thread) {
      for (size_t pixel = first, count = 0; pixel < last; pixel += count) {
        const size_t line = pixel / width;
        const auto x = static_cast<int64_t>(pixel % width);
        count = std::min<size_t>(std::min<size_t>(last - pixel, width - x), stretch);
        const Interval part = {x, x + static_cast<int64_t>(count)};
        float* y = operands.y + (done + line * width) * operands.y_stride;
        by_phases ? interleave(band.window, source, line, part, y, operands.y_stride)
                  : col2im(band.window, source, line, part, y, operands);
      }
      if (operands.finish) operands.finish({done + first, last - first, 0, results}, thread);
    });
    done += pixels;
  }
}

}  // namespace onnxrun
#endif
