// Convolution and pooling of quantised values.

#include <cstring>
#include <optional>

#include "ops/common/channels_last.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"
#include "ops/families/pooling/fused.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"
#include "ops/kernels/quantized/integer_depthwise.hpp"
#include "ops/kernels/quantized/integer_winograd.hpp"
#include "ops/kernels/quantized/patches.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {

QuantizedMatrix filters_of(const uint8_t* quants, bool is_signed, const Shape& shape, size_t groups,
                           size_t group) {
  const size_t depth = shape.elements(1);
  const size_t columns = shape[0] / groups;
  return {quants + group * columns * depth,      is_signed, depth, columns, 1, depth,
          std::max<size_t>(shape.elements(2), 1)};
}

namespace {

Window window_over(const Infer& op, const Shape& kernel) {
  const Shape x = shape_or(op, 0, kernel.size() + 2);
  require(!kernel.empty() && x.size() == kernel.size() + 2,
          "the input has {} axes, but a kernel of shape {} needs {}", x.size(), kernel,
          kernel.size() + 2);
  return sliding_window(op.attributes(), x.slice(1, x.size() - 1), kernel);
}

void infer_integer_conv(const Infer& op) {
  const std::optional<Shape> weights = weights_shape(op);
  if (!weights || weights->size() < 3 || !is_known(*weights)) return;
  const Window window = window_over(op, weights->slice(2));
  op.output(0, image_shape(shape_or(op, 0, weights->size())[0], window.output, (*weights)[0]));
}

void infer_max_pool(const Infer& op) { op.output(0, op.dtype(0), pooled_nhwc_shape(op)); }

void infer_mean(const Infer& op) {
  require(op.rank(0) >= 2, "the input {} needs a batch and a channel axis", op.shape(0));
  Shape shape = op.shape(0);
  std::fill(shape.begin() + 2, shape.end(), 1);
  op.output(0, DType::float32, shape);
}

/// Hands out the pixels that the taps read, for a few results at a time.
class TapVisitor {
 public:
  TapVisitor(const Prepare& op, const Window& window)
      : channels_(op.shape(0).back()),
        results_(op.shape(0)[0] * window.output.elements()),
        patches_(window, channels_) {}

  const Patches& patches() const { return patches_; }
  size_t results() const { return results_; }
  size_t scratch_bytes(size_t threads) const {
    return round_up(checked_product(threads, kBatch, patches_.taps(), sizeof(void*)) + channels_,
                    kAlignment);
  }
  void operator()(
      Run& run, std::byte* scratch, uint8_t padding,
      FunctionRef<void(const uint8_t* const*, size_t first, size_t count)> visit) const {
    const size_t share = kBatch * patches_.taps();
    auto* lists = reinterpret_cast<const uint8_t**>(scratch);
    auto* outside = reinterpret_cast<uint8_t*>(lists + run.pool().threads() * share);
    std::memset(outside, padding, channels_);
    const double cost = patches_.taps() * (0.5 + 0.02 * channels_);
    run.pool().for_ranges(results_, cost, [&](size_t first, size_t last, size_t thread) {
      for (; first < last; first += kBatch) {
        const size_t count = std::min(kBatch, last - first);
        patches_.locate(run.in<uint8_t>(0), outside, first, count, lists + thread * share);
        visit(lists + thread * share, first, count);
      }
    });
  }

 private:
  static constexpr size_t kBatch = 48;
  size_t channels_;
  size_t results_;
  Patches patches_;
};

class IntegerConv {
 public:
  IntegerConv(Prepare& op, const QuantizedWeights& weights, const Window& window)
      : weights_(weights),
        groups_(op.attributes().integer_or("group", 1)),
        channels_(op.shape(0).back()),
        taps_(op, window),
        pointwise_(window.kernel.elements() == 1 && window.strides.elements() == 1 &&
                   window.input == window.output) {
    const Shape& shape = weights.shape;
    require(static_cast<int64_t>(groups_) > 0 && shape[0] % groups_ == 0 &&
                channels_ % groups_ == 0 && channels_ / groups_ == shape[1],
            "weights of shape {} in {} groups do not suit {} input channels", shape,
            static_cast<int64_t>(groups_), channels_);
    require(is_single(op, kDataScale) && is_single(op, kDataZero),
            "the input's scale and zero point must be scalars");
    for (const size_t input : {kWeightScale, kWeightZero, kIntegerBias, kRealBias}) {
      varies_[input] = !is_single(op, input);
      require(!op.has_input(input) || op.size(input) == shape[0] ||
                  (!varies_[input] && input < kIntegerBias),
              "a scale, zero point or bias does not have one element for each of {} channels",
              shape[0]);
    }
    op.output(0, result_type(op), image_shape(op.shape(0)[0], window.output, shape[0]));
    op.count_flops(2.0 * taps_.results() * shape.elements());

    const Tensor* quants = op.constant(kQuantizedWeights);
    const Tensor* zeros = op.has_input(kWeightZero) ? op.constant(kWeightZero) : nullptr;
    if (quants == nullptr || (zeros == nullptr && op.has_input(kWeightZero))) return;
    if (weights.packed && groups_ == 1) try_winograd(op, window, *quants, zeros);
    if (is_depthwise(shape, groups_)) {
      const auto centre_once = [&] {
        Tensor centred(DType::int32, {static_cast<int64_t>(centred_bytes() / sizeof(int32_t))});
        centre(quants->bytes(), zeros ? zeros->bytes() : nullptr, centred.data<int32_t>().data());
        return centred;
      };
      centred_ = op.packed({quants, zeros}, "depthwise filters less their zero points", centre_once)
                     .data<int32_t>()
                     .data();
    }
  }

  void operator()(Run& run) const {
    constexpr size_t kNoOffsets[kIntegerInputs] = {};
    const Requantization how = requantization(run, weights_.is_signed, kNoOffsets, varies_);
    if (is_depthwise(weights_.shape, groups_)) return by_channel(run, how);
    if (winograd_)
      return (*winograd_)(run.in<uint8_t>(kQuantizedData), how, run.out(0), run.workspace());
    const size_t depth = weights_.shape.elements(1);
    const size_t columns = weights_.shape[0] / groups_;
    const size_t work = run.pool().threads() * integer_product_scratch(depth);
    std::byte* scratch =
        run.scratch(work + (weights_.packed ? 0 : packed_quantized_bound(depth, columns)));
    const std::byte* packed = weights_.packed ? run.in(kQuantizedWeights) : scratch + work;
    for (size_t group = 0; group < groups_; ++group) {
      const uint8_t* image = run.in<uint8_t>(kQuantizedData) + group * weights_.shape[1];
      const auto gather = [&](size_t first, size_t count, uint8_t* rows, size_t stride) {
        taps_.patches().copy(image, how.a.zero, weights_.shape[1], first, count, rows, stride);
      };
      if (!weights_.packed) {
        pack(filters_of(run.in<uint8_t>(kQuantizedWeights), weights_.is_signed, weights_.shape,
                        groups_, group),
             scratch + work);
      }
      IntegerProduct product{.rows = taps_.results(),
                             .depth = depth,
                             .columns = columns,
                             .a = image,
                             .a_stride = pointwise_ ? channels_ : 0,
                             .b = packed,
                             .c = run.out(0) + group * columns * how.result_size(),
                             .c_stride = columns * groups_,
                             .how = how.from(group * columns)};
      if (!pointwise_) product.gather = gather;
      multiply(product, run.pool(), scratch);
      if (weights_.packed) packed += packed_quantized_size(packed, depth, columns);
    }
  }

 private:
  void try_winograd(Prepare& op, const Window& window, const Tensor& panels, const Tensor* zeros) {
    const IntegerWinograd::Layer layer{static_cast<size_t>(op.shape(0)[0]), channels_,
                                       static_cast<size_t>(weights_.shape[0])};
    if (!IntegerWinograd::pays(window, layer, op.threads())) return;
    const std::string layout = fmt::format("integer F(4,3) of {} filters of {} channels, signed {}",
                                           layer.filters, channels_, weights_.is_signed);
    const Tensor transformed = op.packed({&panels, zeros}, layout, [&] {
      const auto* values = zeros ? reinterpret_cast<const uint8_t*>(zeros->bytes()) : nullptr;
      return IntegerWinograd::transform(layer, panels.bytes(), weights_.is_signed,
                                        {values, varies_[kWeightZero]});
    });
    if (transformed.size() > 0) winograd_.emplace(window, layer, transformed.bytes());
  }

  size_t centred_bytes() const { return weights_.shape.elements() * sizeof(int32_t) + kAlignment; }

  /// Writes the weights as IntegerDepthwise wants them.
  void centre(const std::byte* quants, const std::byte* zeros, int32_t* target) const {
    const auto value = [&](std::byte quant) -> int32_t {
      return weights_.is_signed ? static_cast<int8_t>(quant) : static_cast<uint8_t>(quant);
    };
    const size_t taps = taps_.patches().taps();
    for (size_t channel = 0; channel < channels_; ++channel) {
      const int32_t zero = zeros ? value(zeros[varies_[kWeightZero] ? channel : 0]) : 0;
      for (size_t tap = 0; tap < taps; ++tap) {
        target[tap * channels_ + channel] = value(*quants++) - zero;
      }
    }
    std::memset(target + taps * channels_, 0, kAlignment);
  }

  void by_channel(Run& run, const Requantization& how) const {
    const size_t work = taps_.scratch_bytes(run.pool().threads());
    std::byte* scratch = run.scratch(work + (centred_ ? 0 : centred_bytes()));
    auto* fresh = reinterpret_cast<int32_t*>(scratch + work);
    if (centred_ == nullptr) centre(run.in(kQuantizedWeights), run.in(kWeightZero), fresh);
    const IntegerDepthwise filter{channels_, taps_.patches().taps(), centred_ ? centred_ : fresh,
                                  how};
    taps_(run, scratch, how.a.zero, [&](const uint8_t* const* pixels, size_t first, size_t count) {
      convolve(filter, pixels, count, run.out(0) + first * channels_ * how.result_size());
    });
  }

  QuantizedWeights weights_;
  size_t groups_;
  size_t channels_;
  TapVisitor taps_;
  bool pointwise_;
  bool varies_[kIntegerInputs] = {};
  const int32_t* centred_ = nullptr;
  std::optional<IntegerWinograd> winograd_;
};

Kernel integer_conv(Prepare& op) {
  const QuantizedWeights weights(op);
  const Window window = window_over(op, weights.shape.slice(2));
  require(weights.shape[0] > 0 || window.kernel.elements() < (1 << 20),
          "weights of shape {} have no filters", weights.shape);
  return IntegerConv(op, weights, window);
}

Kernel quantized_max_pool(Prepare& op) {
  const Window window = pooling_window(op.attributes(), op.shape(0).slice(1, op.rank(0) - 1));
  const size_t channels = op.shape(0).back();
  const bool is_signed = op.dtype(0) == DType::int8;
  infer_max_pool(op);
  return [=, visitor = TapVisitor(op, window)](Run& run) {
    const size_t taps = visitor.patches().taps();
    visitor(run, run.scratch(visitor.scratch_bytes(run.pool().threads())), is_signed ? 0x80 : 0,
            [&](const uint8_t* const* pixels, size_t first, size_t count) {
              for (size_t i = 0; i < count; ++i) {
                uint8_t* result = run.out<uint8_t>(0) + (first + i) * channels;
                max_of_quantized(pixels + i * taps, taps, result, channels, is_signed);
              }
            });
  };
}

Kernel quantized_mean(Prepare& op) {
  infer_mean(op);
  return [pixels = op.shape(0).elements(2)](Run& run) {
    const Quantization by = quantization_at(run, 1, run.dtype(0));
    run.pool().for_ranges(
        run.output(0).size(), 3 + 0.02 * pixels, [&](size_t first, size_t last, size_t) {
          for (size_t plane = first; plane < last; ++plane) {
            const int64_t sum =
                sum_of_quantized(run.in<uint8_t>(0) + plane * pixels, pixels, by.is_signed);
            run.out<float>(0)[plane] =
                static_cast<double>(sum - pixels * by.zero) * by.scale / pixels;
          }
        });
  };
}

constexpr OpRow kRows[] = {
    {kQuantizedMean, {1}, quantized_mean, {infer_mean}},
    {kIntegerConv,
     {1},
     integer_conv,
     {.shape = infer_integer_conv, .any_rank = true, .type = integer_result_type}},
    {kQuantizedMaxPool, {1}, quantized_max_pool, {infer_max_pool}},
};

}  // namespace

std::span<const OpRow> quantized_image_ops() { return selected<kRows>(); }

}  // namespace onnxrun
