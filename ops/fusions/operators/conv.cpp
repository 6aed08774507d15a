// The channels-last convolution that every float32 and narrower Conv and ConvTranspose runs as.

#include <cstring>
#include <utility>

#include "ops/common/channels_last.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/kernels/conv/convolution.hpp"

namespace onnxrun {
namespace {

// Hands out consecutive parts of the scratch memory, as offsets in bytes.
class ScratchLayout {
 public:
  size_t add_floats(size_t count) {
    return std::exchange(bytes_, bytes_ + round_up(count * sizeof(float), kAlignment));
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

// The part of an image that is computed at a time. Where a ConvTranspose's filters tile the first
// axis, that is a band of lines whose phases stay in cache until they are interleaved.
Window band_of(const ConvWeights& weights, const Window& window) {
  constexpr size_t kCachedFloats = 1 << 16;
  Window band = weights.computed_window(window);
  const int64_t lines = band.output[0];
  if (weights.phases == 1 || band.kernel[0] != 1 || window.pads_begin[0] != 0 ||
      band.input[0] != lines || window.input[0] != lines * window.strides[0]) {
    return band;
  }
  // Each band reads all the weights again.
  const size_t fewest = std::max(kCachedFloats, 4 * packed_size(weights.filters));
  const size_t line = band.output.slice(1).elements() * weights.results * weights.phases;
  const auto least = static_cast<int64_t>(ceil_div(fewest, line));
  for (int64_t count = least; count <= std::min(lines / 2, 8 * least); ++count) {
    if (lines % count != 0) continue;
    band.input[0] = band.output[0] = count;
    break;
  }
  return band;
}

class FusedConv {
 public:
  FusedConv(Prepare& op, const ConvWeights& weights, const Window& window, size_t stride,
            Epilogue epilogue)
      : weights_(weights),
        window_(window),
        computed_(weights.computed_window(window)),
        band_(band_of(weights, window)),
        batch_(op.shape(kData)[0]),
        bands_(band_.output == computed_.output ? 1
                                                : batch_ * (computed_.output[0] / band_.output[0])),
        y_offset_(op.attributes().integer_or("offset", 0)),
        y_stride_(stride),
        slope_(op.attributes().real_or("slope", 1)),
        is_packed_(op.attributes().has("filter_shape")),
        epilogue_(std::move(epilogue)),
        convolution_(weights.filters, bands_ == 1 ? batch_ : 1, band_,
                     op.constant(kWeights) != nullptr, slope_ != 1, op.threads()) {
    const Filters& filters = weights.filters;
    const size_t computed_results = filters.groups * filters.outputs;
    const size_t computed_size = image_shape(batch_, computed_.output, computed_results).elements();
    op.count_flops(2.0 * computed_size * filters.inputs * filters.taps);
    if (const Tensor* constant = op.constant(kWeights)) {
      keep_weights(op, *constant);
    } else {
      temporary_at_ = layout_.add_floats(weights.temporary_size());
      packed_at_ = layout_.add_floats(packed_size(filters));
      derived_at_ = layout_.add_floats(convolution_.derived_size());
    }
    if (weights.phases > 1) {
      bias_at_ = layout_.add_floats(computed_results);
      phases_at_ = layout_.add_floats(computed_size / bands_);
    }
  }

  void operator()(Run& run) {
    std::byte* scratch = run.scratch(layout_.bytes() + convolution_.scratch_bytes());
    const auto floats_at = [&](size_t offset) {
      return reinterpret_cast<float*>(scratch + offset);
    };
    if (run.has_input(kWhole) && run.in(kWhole) != run.out(0)) {
      std::memcpy(run.out(0), run.in(kWhole), run.output(0).byte_size());
    }
    ConvOperands operands{.x = run.in<float>(kData),
                          .weights = kept_,
                          .y = run.out<float>(0) + y_offset_,
                          .y_stride = y_stride_,
                          .bias = run.in<float>(kBias),
                          .addend = run.in<float>(kAddend),
                          .clamp = epilogue_.clamp,
                          .slope = slope_,
                          .finish = epilogue_.begin(run)};
    if (kept_ == nullptr) {
      operands.weights = run.in<float>(kWeights);
      if (!is_packed_) {
        weights_.pack(run.in(kWeights), nullptr, floats_at(temporary_at_), floats_at(packed_at_));
        operands.weights = floats_at(packed_at_);
      }
      if (convolution_.weights_format() != 0) {
        convolution_.derive(operands.weights, floats_at(derived_at_));
        operands.weights = floats_at(derived_at_);
      }
    }
    if (weights_.phases == 1)
      return convolution_.run(operands, scratch + layout_.bytes(), run.pool());

    const Filters& filters = weights_.filters;
    ConvOperands phased = operands;
    phased.y = floats_at(phases_at_);
    phased.y_stride = filters.groups * filters.outputs;
    phased.finish = {};
    if (operands.bias) {
      const size_t channels = filters.outputs / weights_.phases;
      for (size_t set = 0; set < filters.groups * weights_.phases; ++set) {
        std::copy_n(operands.bias + set / weights_.phases * channels, channels,
                    floats_at(bias_at_) + set * channels);
      }
      phased.bias = floats_at(bias_at_);
    }
    const size_t pixels = run.output(0).size() / y_stride_ / bands_;
    const size_t results = weights_.results;
    for (size_t band = 0; band < bands_; ++band) {
      phased.x = operands.x + band * (run.input(kData).size() / bands_);
      convolution_.run(phased, scratch + layout_.bytes(), run.pool());
      run.pool().for_ranges(
          pixels, 1 + 0.1 * results, [&](size_t first, size_t last, size_t thread) {
            // A band is laid out as the first lines of the image are.
            interleave(phased.y, first, last, operands.y + band * pixels * y_stride_);
            if (operands.finish)
              operands.finish({band * pixels + first, last - first, 0, results}, thread);
          });
    }
  }

 private:
  void keep_weights(Prepare& op, const Tensor& constant) {
    kept_ = constant.data<float>().data();
    const auto pack = [&] {
      const Buffer temporary(weights_.temporary_size() * sizeof(float));
      Buffer packed(packed_size(weights_.filters) * sizeof(float));
      weights_.pack(constant.bytes(), nullptr, temporary.data<float>(), packed.data<float>());
      return packed;
    };
    const auto derive = [&] {
      Buffer derived(convolution_.derived_size() * sizeof(float));
      convolution_.derive(kept_, derived.data<float>());
      return derived;
    };
    if (!is_packed_) kept_ = op.shared(0, pack)->data<float>();
    const int64_t format = convolution_.weights_format();
    if (format != 0) kept_ = op.shared(format, derive)->data<float>();
  }

  // Fills pixels [first, last) of a ConvTranspose's result from the phases of the computed pixels.
  void interleave(const float* phases, size_t first, size_t last, float* y) const {
    const size_t groups = weights_.filters.groups;
    const size_t outputs = weights_.filters.outputs;
    const size_t channels = outputs / weights_.phases;
    const bool dense = groups == 1 && y_stride_ == channels;
    const int64_t width = window_.input.back();
    const int64_t inner_stride = window_.strides.back();
    for (size_t pixel = first; pixel < last;) {
      size_t computed = 0;
      size_t phase = 0;
      size_t rest = pixel;
      size_t pixels_below = 1;
      size_t phases_below = 1;
      for (size_t axis = window_.rank(); axis-- > 0;) {
        const int64_t stride = window_.strides[axis];
        const int64_t pad = window_.pads_begin[axis];
        const int64_t place = rest % window_.input[axis] + pad - floor_div(pad, stride) * stride;
        computed += place / stride * pixels_below;
        phase += place % stride * phases_below;
        rest /= window_.input[axis];
        pixels_below *= computed_.output[axis];
        phases_below *= stride;
      }
      const float* source = phases + (rest * pixels_below + computed) * groups * outputs +
                            (phase - phase % inner_stride) * channels;
      const size_t end = std::min<size_t>(last, (pixel / width + 1) * width);
      // Along a line the phases go round, and then comes the next computed pixel.
      for (size_t turn = phase % inner_stride; pixel < end; source += groups * outputs, turn = 0) {
        const size_t count = std::min<size_t>(inner_stride - turn, end - pixel);
        if (dense) std::copy_n(source + turn * channels, count * channels, y + pixel * y_stride_);
        for (size_t i = 0; !dense && i < count; ++i) {
          const float* from = source + (turn + i) * channels;
          float* to = y + (pixel + i) * y_stride_;
          if (channels == 1) {
            for (size_t group = 0; group < groups; ++group) to[group] = from[group * outputs];
            continue;
          }
          for (size_t group = 0; group < groups; ++group)
            std::copy_n(from + group * outputs, channels, to + group * channels);
        }
        pixel += count;
      }
    }
  }

  ConvWeights weights_;
  Window window_;
  Window computed_;
  Window band_;
  size_t batch_;
  size_t bands_;
  size_t y_offset_;
  size_t y_stride_;
  float slope_;
  bool is_packed_;
  Epilogue epilogue_;
  Convolution convolution_;
  // The weights in their final form, if they are constant.
  const float* kept_ = nullptr;

  ScratchLayout layout_;
  size_t temporary_at_ = 0;
  size_t packed_at_ = 0;
  size_t derived_at_ = 0;
  size_t bias_at_ = 0;
  size_t phases_at_ = 0;
};

Kernel fused_conv(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const Shape filter_shape = attributes.has("filter_shape")
                                 ? Shape(attributes.integers("filter_shape"))
                                 : op.shape(kWeights);
  const ConvWeights weights(attributes, filter_shape, attributes.integer("transposed") != 0);
  const Shape& x = op.shape(kData);
  Shape channels_first = x.slice(0, x.size() - 1);
  channels_first.insert(1, x.back());
  const Window window = weights.window(attributes, channels_first);
  if (op.has_input(kBias)) weights.check_bias(op.shape(kBias));

  const int64_t channels = attributes.integer_or("channels", weights.results);
  const Shape shape =
      image_shape(x[0], weights.transposed ? window.input : window.output, channels);
  std::optional<Epilogue> epilogue = Epilogue::plan(op, shape);
  if (!epilogue) return run_unfused(op);
  if (op.has_input(kWhole)) {
    require(op.shape(kWhole) == shape, "cannot concatenate images of {} and {} pixels",
            op.shape(kWhole).slice(0, op.rank(kWhole) - 1), shape.slice(0, shape.size() - 1));
  }
  op.output(0, DType::float32, shape);
  op.allow_in_place(0, op.has_input(kWhole) ? kWhole : kAddend);
  if (shape.elements() == 0) return {};
  return FusedConv(op, weights, window, channels, std::move(*epilogue));
}

constexpr OpRow kRows[] = {{kFusedConv, {1}, fused_conv}};

}  // namespace

std::span<const OpRow> fused_conv_ops() { return selected<kRows>(); }

}  // namespace onnxrun
