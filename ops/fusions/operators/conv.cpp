// The channels-last convolution that every float32 and narrower Conv and ConvTranspose runs as.

#include <cstring>
#include <optional>
#include <utility>

#include "ops/common/channels_last.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/kernels/conv/convolution.hpp"
#include "ops/kernels/conv/leaks.hpp"
#include "ops/kernels/conv/transposed.hpp"
#include "ops/kernels/gemm/bands.hpp"
#include "ops/kernels/gemm/panels.hpp"
#include "ops/kernels/simd/adders.hpp"
#include "runtime/values/element_count.hpp"
#include "runtime/values/weight_pages.hpp"

namespace onnxrun {
namespace {

size_t aligned_bytes(size_t floats) {
  return round_up(checked_product(floats, sizeof(float)), kAlignment);
}

std::optional<StridedConvTranspose> plan_strides(const ConvWeights& weights, size_t batch,
                                                 const Window& window) {
  if (weights.phases == 1) return std::nullopt;
  return StridedConvTranspose(weights.filters, batch, window, weights.computed_window(window),
                              weights.spreading);
}

class FusedConv {
 public:
  FusedConv(Prepare& op, const ConvWeights& weights, const Window& window, size_t stride,
            Epilogue epilogue)
      : weights_(weights),
        y_offset_(op.attributes().integer_or("offset", 0)),
        y_stride_(stride),
        slope_(op.attributes().real_or("slope", 1)),
        is_packed_(op.attributes().has("filter_shape")),
        traits_{.constant = op.constant(kWeights) != nullptr,
                .allow_winograd = op.attributes().has("winograd"),
                .sizes_vary = op.attributes().has("sizes_vary")},
        epilogue_(std::move(epilogue)),
        strided_(plan_strides(weights, op.shape(kData)[0], window)),
        convolution_(weights.filters, strided_ ? strided_->band_images() : op.shape(kData)[0],
                     strided_ ? strided_->band() : weights.computed_window(window), traits_,
                     slope_ != 1, op.threads()),
        kernel_bytes_(round_up(
            strided_ ? strided_->scratch_bytes(convolution_) : convolution_.scratch_bytes(),
            kAlignment)) {
    const Filters& filters = weights.filters;
    const Shape computed = image_shape(op.shape(kData)[0], weights.computed_window(window).output,
                                       filters.groups * filters.outputs);
    op.count_flops(2.0 * computed.elements() * filters.inputs * filters.taps);
    if (traits_.constant) {
      keep_weights(op, *op.constant(kWeights));
      if (!banded_.is_banded()) note_non_finite(kept_);
    } else {
      temporary_bytes_ = aligned_bytes(weights.temporary_size());
      packed_bytes_ = aligned_bytes(packed_size(filters));
    }
  }

  void operator()(Run& run) {
    const size_t derived_bytes = traits_.constant ? 0 : aligned_bytes(convolution_.derived_size());
    std::byte* scratch =
        run.scratch(kernel_bytes_ + temporary_bytes_ + packed_bytes_ + derived_bytes);
    if (run.has_input(kWhole) && run.in(kWhole) != run.out(0)) {
      std::memcpy(run.out(0), run.in(kWhole), run.output(0).byte_size());
    }
    ConvOperands operands = traits_.constant ? kept_ : make_weights(run, scratch + kernel_bytes_);
    operands.x = run.in<float>(kData);
    operands.y = run.out<float>(0) + y_offset_;
    operands.y_stride = y_stride_;
    operands.bias = run.in<float>(kBias);
    operands.addend = run.in<float>(kAddend);
    operands.clamp = epilogue_.clamp;
    operands.slope = slope_;
    operands.finish = epilogue_.begin(run);
    if (banded_.is_banded()) {
      return convolution_.run_in_bands(banded_, operands, reinterpret_cast<float*>(scratch),
                                       run.pool());
    }
    if (strided_) return strided_->run(convolution_, operands, scratch, run.pool());
    convolution_.run(operands, scratch, run.pool());
  }

 private:
  void keep_weights(Prepare& op, const Tensor& constant) {
    const std::string layout = weights_.layout();
    const auto pack = [&] { return weights_.packed(constant, nullptr); };
    const Tensor filters = is_packed_ ? constant : op.packed({&constant}, layout, pack);
    kept_.weights = kept_.filters = filters.data<float>().data();
    if (is_packed_ && !strided_ && slope_ == 1) choose_bands(op, filters);
    if (banded_.is_banded()) {
      kernel_bytes_ = aligned_bytes(scratch_floats(banded_, convolution_.pixels())) * op.threads();
      return;
    }
    const std::string format = convolution_.weights_format();
    if (format.empty()) return;
    const auto derive = [&] {
      Tensor derived = allocate_weights(DType::float32, convolution_.derived_size());
      convolution_.derive(kept_.filters, derived.data<float>().data());
      return derived;
    };
    const Tensor derived =
        op.packed({&filters}, fmt::format("{}, form {}", layout, format), derive);
    kept_.weights = derived.data<float>().data();
  }

  // Takes a banded product of the windows if that beats the convolution's own method.
  void choose_bands(Prepare& op, const Tensor& panels) {
    const Filters& filters = weights_.filters;
    const PackedMatrix matrix{kept_.filters, filters.taps * filters.inputs, filters.outputs};
    const auto is_faster = [&, other = convolution_.share_of_direct_time()](PanelFormat format) {
      return banded_time(format, convolution_.pixels(), matrix.depth, matrix.columns,
                         filters.taps > 1) < other;
    };
    if (op.attributes().has("may_round") && is_faster(PanelFormat::int16)) {
      const Tensor rounded = op.packed(
          {&panels}, fmt::format("{}, int16, paired {}", weights_.layout(), has_spare_adders()),
          [&] {
            const size_t size = narrow_size(PanelFormat::int16, matrix.depth, matrix.columns);
            const Tensor made = allocate_weights(DType::float32, size);
            return round_panels(matrix, Tensor(made).data<float>().data())
                       ? made
                       : Tensor(DType::float32, {0});
          });
      if (rounded.size() > 0)
        banded_ = {rounded.data<float>().data(), matrix.depth, matrix.columns, 0,
                   PanelFormat::int16};
    } else if (is_faster(PanelFormat::float32) && (filters.taps == 1 || traits_.allow_winograd)) {
      banded_ = with_balance(op, panels, matrix);
    }
  }

  // For weights that may differ on every run.
  ConvOperands make_weights(Run& run, std::byte* memory) const {
    auto* packed = reinterpret_cast<float*>(memory + temporary_bytes_);
    auto* derived = reinterpret_cast<float*>(memory + temporary_bytes_ + packed_bytes_);
    if (!is_packed_)
      weights_.pack(run.in(kWeights), nullptr, reinterpret_cast<float*>(memory), packed);
    const float* filters = is_packed_ ? run.in<float>(kWeights) : packed;
    const bool derives = convolution_.derived_size() > 0;
    if (derives) convolution_.derive(filters, derived);
    ConvOperands operands{.filters = filters, .weights = derives ? derived : filters};
    note_non_finite(operands);
    return operands;
  }

  void note_non_finite(ConvOperands& operands) const {
    const Padding padding = weights_.transposed ? Padding::nothing : Padding::zeros;
    if (!traits_.allow_winograd && convolution_.needs_finite_filters(padding) &&
        !all_finite(operands.filters, packed_size(weights_.filters))) {
      operands.non_finite = padding;
    }
  }

  ConvWeights weights_;
  size_t y_offset_;
  size_t y_stride_;
  float slope_;
  bool is_packed_;
  WeightTraits traits_;
  Epilogue epilogue_;
  std::optional<StridedConvTranspose> strided_;
  Convolution convolution_;
  // Holds the weights, if they are constant.
  ConvOperands kept_;
  PackedMatrix banded_;
  // The scratch memory, in this order. Derived weights come last.
  size_t kernel_bytes_;
  size_t temporary_bytes_ = 0;
  size_t packed_bytes_ = 0;
};

struct FusedGeometry {
  explicit FusedGeometry(const Infer& op)
      : weights(op.attributes(),
                op.attributes().has("filter_shape")
                    ? Shape(op.attributes().integers("filter_shape"))
                    : op.shape(kWeights),
                op.attributes().integer("transposed") != 0) {
    const Shape& x = op.shape(kData);
    Shape channels_first = x.slice(0, x.size() - 1);
    channels_first.insert(1, x.back());
    window = weights.window(op.attributes(), channels_first);
    const int64_t channels = op.attributes().integer_or("channels", weights.results);
    shape = image_shape(x[0], weights.transposed ? window.input : window.output, channels);
  }

  ConvWeights weights;
  Window window;
  Shape shape;
};

// An epilogue may broadcast the result to a larger shape.
void infer_fused_conv(const Infer& op) {
  if (op.attributes().has("body") || op.rank(kData) < 3 || !is_known(op.shape(kWeights))) return;
  op.output(0, FusedGeometry(op).shape);
}

Kernel fused_conv(Prepare& op) {
  const auto [weights, window, shape] = FusedGeometry(op);
  if (op.has_input(kBias)) weights.check_bias(op.shape(kBias));
  std::optional<Epilogue> epilogue = Epilogue::plan(op, shape);
  if (!epilogue) return run_unfused(op);
  if (op.has_input(kWhole)) {
    require(op.shape(kWhole) == shape, "cannot concatenate images of {} and {} pixels",
            op.shape(kWhole).slice(0, op.rank(kWhole) - 1), shape.slice(0, shape.size() - 1));
  }
  op.output(0, DType::float32, shape);
  op.allow_in_place(0, op.has_input(kWhole) ? kWhole : kAddend);
  if (shape.elements() == 0) return {};
  return FusedConv(op, weights, window, shape.back(), std::move(*epilogue));
}

constexpr OpRow kRows[] = {{kFusedConv, {1}, fused_conv, {infer_fused_conv}}};

}  // namespace

std::span<const OpRow> fused_conv_ops() { return selected<kRows>(); }

}  // namespace onnxrun
