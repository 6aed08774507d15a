#include "ops/kernels/conv/transposed.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/transposed.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void sum_taps(const TapSum& given) {
  const TapSum t = given;
  const FloatVector low = hn::Set(Floats(), t.clamp.low);
  const FloatVector high = hn::Set(Floats(), t.clamp.high);
  for (int64_t pixel = 0; pixel < t.pixels; ++pixel) {
    for (size_t group = 0; group < t.groups; ++group) {
      const float* source = t.source + (pixel * t.groups + group) * t.group_size;
      const float* start = t.start ? t.start + pixel * t.start_step + group * t.channels : nullptr;
      float* target = t.target + pixel * t.target_step + group * t.channels;
      for_each_vector(t.channels, [&](size_t at, auto lanes) HWY_ATTR {
        FloatVector sum = start ? lanes.load(start + at) : hn::Zero(Floats());
        for (const TapSum::Tap& tap : t.taps) {
          if (pixel >= tap.pixels.first && pixel < tap.pixels.last)
            sum = hn::Add(sum, lanes.load(source + tap.offset + at));
        }
        lanes.store(clamped(sum, low, high), target + at);
      });
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

StridedConvTranspose::StridedConvTranspose(const Filters& filters, size_t batch,
                                           const Window& window, const Window& computed,
                                           bool by_col2im)
    : filters_(filters),
      window_(window),
      band_(computed),
      by_col2im_(by_col2im),
      channels_(filters.outputs / (by_col2im ? window.kernel : window.strides).elements()),
      band_images_(batch) {
  // A band's sets should stay in the second-level cache, but each band reads all the weights again.
  constexpr size_t kCachedFloats = 1 << 16;
  const size_t fewest = std::max(kCachedFloats, 4 * packed_size(filters));
  const size_t line = computed.output.elements(1) * filters.groups * filters.outputs;
  const int64_t lines = computed.output[0];
  const auto least = static_cast<int64_t>(ceil_div(fewest, std::max<size_t>(line, 1)));
  if (least <= lines) {
    band_images_ = 1;
    bands_ = batch;
  }
  // Where the filters tile the first axis, a band can be part of an image.
  if (window.extent(0) <= window.strides[0] && window.pads_begin[0] == 0 &&
      computed.input[0] == lines && window.input[0] == lines * window.strides[0]) {
    for (int64_t count = least; count <= std::min(lines / 2, 8 * least); ++count) {
      if (lines % count != 0) continue;
      band_.input[0] = band_.output[0] = count;
      bands_ *= lines / count;
      break;
    }
  }
  band_pixels_ = batch * window.input.elements() / bands_;
}

size_t StridedConvTranspose::bias_floats() const {
  return round_up(filters_.groups * filters_.outputs, kAlignment / sizeof(float));
}

size_t StridedConvTranspose::sets_floats() const {
  Shape shape = band_.output;
  shape.push_back(band_images_ * filters_.groups * filters_.outputs);
  return round_up<size_t>(shape.elements(), kAlignment / sizeof(float));
}

size_t StridedConvTranspose::scratch_bytes(const Convolution& convolution) const {
  return (bias_floats() + sets_floats()) * sizeof(float) + convolution.scratch_bytes();
}

void StridedConvTranspose::interleave(const float* sets, size_t line, Interval x, float* y,
                                      size_t y_stride) const {
  const size_t groups = filters_.groups;
  const size_t outputs = filters_.outputs;
  const int64_t inner_stride = window_.strides.back();
  size_t computed = 0;
  size_t phase = 0;
  size_t rest = line * window_.input.back() + x.first;
  size_t pixels_below = 1;
  size_t phases_below = 1;
  for (size_t axis = window_.rank(); axis-- > 0;) {
    const int64_t stride = window_.strides[axis];
    const int64_t pad = window_.pads_begin[axis];
    const int64_t place = rest % window_.input[axis] + pad - floor_div(pad, stride) * stride;
    computed += place / stride * pixels_below;
    phase += place % stride * phases_below;
    rest /= window_.input[axis];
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
std::optional<int64_t> StridedConvTranspose::source_line(int64_t line, int64_t tap) const {
  int64_t source = 0;
  int64_t lines_below = 1;
  for (size_t axis = window_.rank() - 1; axis-- > 0;) {
    const int64_t place =
        line % window_.input[axis] - window_.source(axis, 0, tap % window_.kernel[axis]);
    const int64_t stride = window_.strides[axis];
    if (place < 0 || place % stride != 0 || place / stride >= band_.output[axis])
      return std::nullopt;
    source += place / stride * lines_below;
    lines_below *= band_.output[axis];
    line /= window_.input[axis];
    tap /= window_.kernel[axis];
  }
  return source + line * lines_below;
}

void StridedConvTranspose::col2im(const float* sets, size_t line, Interval x, float* y,
                                  const ConvOperands& operands) const {
  const size_t inner = window_.rank() - 1;
  const int64_t pixel_size = filters_.groups * filters_.outputs;
  const int64_t stride = window_.strides[inner];
  const int64_t width = band_.output[inner];
  const int64_t outer_taps = window_.kernel.elements(0, inner);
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
               .target_step = stride * operands.y_stride};
    const auto flush = [&] {
      sum.taps = {taps, std::exchange(count, 0)};
      ONNXRUN_DISPATCH(sum_taps)(sum);
      sum.start = sum.target;
      sum.start_step = sum.target_step;
    };
    // Without dilation, only every so many taps can reach them.
    const bool is_dense = window_.dilations[inner] == 1;
    const int64_t reach = first + window_.pads_begin[inner];
    const int64_t first_tap = is_dense ? reach - floor_div(reach, stride) * stride : 0;
    for (int64_t outer_tap = 0; outer_tap < outer_taps; ++outer_tap) {
      const std::optional<int64_t> source = source_line(line, outer_tap);
      for (int64_t tap = first_tap; source && tap < window_.kernel[inner];
           tap += is_dense ? stride : 1) {
        const int64_t place = first - window_.source(inner, 0, tap);
        if (place % stride != 0) continue;
        if (count == std::size(taps)) flush();
        const int64_t column = place / stride;
        const int64_t set = outer_tap * window_.kernel[inner] + tap;
        taps[count++] = {
            (*source * width + column) * pixel_size + set * static_cast<int64_t>(channels_),
            {-column, width - column}};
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
  if (by_col2im_) {
    computed.bias = nullptr;
    computed.clamp = {};
  } else if (operands.bias) {
    for (size_t column = 0; column < computed.y_stride; column += channels_) {
      std::copy_n(operands.bias + column / filters_.outputs * channels_, channels_, bias + column);
    }
    computed.bias = bias;
  }

  const size_t results = filters_.groups * channels_;
  const size_t width = window_.input.back();
  // Col2im passes over a stretch of a line once for each phase, so that should stay in cache.
  constexpr size_t kStretchFloats = 4 << 10;
  const size_t stretch = std::max<size_t>(kStretchFloats / results, 16 * window_.strides.back());
  const double nanoseconds = 1 + 0.1 * std::max(results, sets_floats() / band_pixels_);
  for (size_t band = 0; band < bands_; ++band) {
    convolution.run(computed, reinterpret_cast<std::byte*>(sets + sets_floats()), pool);
    computed.x += band_images_ * band_.input.elements() * filters_.groups * filters_.inputs;
    // A band is laid out as the first lines of the result are.
    const size_t start = band * band_pixels_;
    pool.for_ranges(band_pixels_, nanoseconds, [&](size_t first, size_t last, size_t thread) {
      for (size_t pixel = first, count = 0; pixel < last; pixel += count) {
        const size_t line = pixel / width;
        const auto x = static_cast<int64_t>(pixel % width);
        count = std::min({last - pixel, width - x, stretch});
        const Interval part = {x, x + static_cast<int64_t>(count)};
        float* y = operands.y + (start + line * width) * operands.y_stride;
        by_col2im_ ? col2im(sets, line, part, y, operands)
                   : interleave(sets, line, part, y, operands.y_stride);
      }
      if (operands.finish) operands.finish({start + first, last - first, 0, results}, thread);
    });
  }
}

}  // namespace onnxrun
#endif
