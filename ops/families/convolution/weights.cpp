#include "ops/families/convolution/weights.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/common/axes.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/window.hpp"
#include "ops/kernels/conv/filters.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/values/element_count.hpp"
#include "runtime/values/weight_pages.hpp"

namespace onnxrun {

ConvWeights::ConvWeights(const Attributes& attributes, const Shape& shape, bool transposed)
    : transposed(transposed), shape_(shape), computed_kernel_(shape.slice(2)) {
  require(shape.size() >= 3, "the weights {} need two axes of channels and a spatial one", shape);
  const int64_t groups = attributes.integer_or("group", 1);
  require(groups > 0 && shape[0] % groups == 0, "the weights {} do not divide into {} groups",
          shape, groups);
  settings_ = unsized_window(attributes, computed_kernel_, computed_kernel_);
  results = transposed ? Shape{shape[1], groups}.elements() : shape[0];
  if (transposed) {
    phases = settings_.strides.elements();
    for (size_t axis = 0; axis < settings_.rank(); ++axis) {
      const int64_t stride = settings_.strides[axis];
      if (stride > 1 && (computed_kernel_[axis] % stride != 0 || settings_.dilations[axis] > 1))
        spreading = Spreading::col2im;
      computed_kernel_[axis] /= stride;
    }
    sets_ = phases;
    if (phases > 1 && groups > 1 && shape[0] == groups && shape[1] == 1) {
      spreading = Spreading::depthwise;
      computed_kernel_ = settings_.kernel;
      sets_ = 1;
    } else if (spreading == Spreading::col2im) {
      computed_kernel_ = Shape::filled(settings_.rank(), 1);
      sets_ = settings_.kernel.elements();
    }
  }
  filters = {.groups = static_cast<size_t>(groups),
             .inputs = static_cast<size_t>(transposed ? shape[0] / groups : shape[1]),
             .outputs = static_cast<size_t>(
                 Shape{results / groups, static_cast<int64_t>(sets_)}.elements()),
             .taps = static_cast<size_t>(computed_kernel_.elements())};
  constexpr double kMaxWeights = 1e12;
  require(static_cast<double>(groups) * std::max<size_t>(filters.inputs, 1) * filters.outputs *
                  filters.taps <
              kMaxWeights,
          "the window is too large");
  checked_product(std::max<int64_t>(results, 1), sets_, std::max<size_t>(filters.inputs, 1),
                  computed_kernel_.elements());
}

void ConvWeights::check_bias(const Shape& bias) const {
  require(bias == Shape{results}, "the bias is {}, but there are {} output channels", bias,
          results);
}

Window ConvWeights::window(const Attributes& attributes, const Shape& input) const {
  require(input.size() == shape_.size() &&
              may_equal(input[1], static_cast<int64_t>(filters.groups * filters.inputs)),
          "the input {} does not fit the weights {} in {} group(s)", input, shape_, filters.groups);
  return (transposed ? transposed_window : sliding_window)(attributes, input.slice(2),
                                                           settings_.kernel);
}

Window ConvWeights::computed_window(const Window& window) const {
  if (!transposed) return window;
  Window computed = window;
  computed.input = window.output;
  computed.kernel = computed_kernel_;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = std::exchange(computed.strides[axis], 1);
    if (spreading != Spreading::phases) {
      computed.pads_begin[axis] = 0;
      continue;
    }
    const int64_t first = floor_div(window.pads_begin[axis], stride);
    const int64_t last = floor_div(window.pads_begin[axis] + window.input[axis] - 1, stride);
    computed.output[axis] = last - first + 1;
    computed.pads_begin[axis] = computed.extent(axis) - 1 - first;
  }
  return computed;
}

size_t ConvWeights::temporary_size() const {
  return transposed ? filters.groups * filters.outputs * filters.inputs * filters.taps : 0;
}

// Each tap serves one set. By phases, the filter is mirrored.
void ConvWeights::rearrange(const std::byte* source, const float* scales, float* target) const {
  const size_t channels = filters.outputs / sets_;
  const size_t source_taps = settings_.kernel.elements();
  const size_t depth = filters.inputs * filters.taps;
  std::fill_n(target, temporary_size(), 0.0F);
  Shape index = Shape::filled(settings_.rank(), 0);
  for (size_t source_tap = 0; source_tap < source_taps;
       ++source_tap, advance(index, settings_.kernel)) {
    size_t set = spreading == Spreading::col2im ? source_tap : 0;
    size_t tap = spreading == Spreading::depthwise ? source_tap : 0;
    for (size_t axis = 0; spreading == Spreading::phases && axis < index.size(); ++axis) {
      const int64_t stride = settings_.strides[axis];
      set = set * stride + index[axis] % stride;
      tap = (tap + 1) * computed_kernel_[axis] - 1 - index[axis] / stride;
    }
    for (size_t result = 0; result < results; ++result) {
      const size_t group = result / channels;
      const size_t channel = result % channels;
      float* to = target + ((group * sets_ + set) * channels + channel) * depth + tap;
      for (size_t input = 0; input < filters.inputs; ++input) {
        const size_t from = ((group * filters.inputs + input) * channels + channel) * source_taps;
        float weight = 0;
        std::memcpy(&weight, source + (from + source_tap) * sizeof(float), sizeof(float));
        to[input * filters.taps] = scales ? weight * scales[result] : weight;
      }
    }
  }
}

void ConvWeights::pack(const std::byte* source, const float* scales, float* temporary,
                       float* packed) const {
  if (packed_size(filters) == 0) return;
  if (!transposed) return pack_filters(filters, source, scales, packed);
  rearrange(source, scales, temporary);
  pack_filters(filters, temporary, nullptr, packed);
}

Tensor ConvWeights::packed(const Tensor& source, const float* scales) const {
  const Buffer temporary(temporary_size() * sizeof(float));
  Tensor result = allocate_weights(DType::float32, packed_size(filters));
  pack(source.bytes(), scales, temporary.data<float>(), result.data<float>().data());
  return result;
}

std::string ConvWeights::layout() const {
  return fmt::format("{} filters {} in {} groups, strides {}, dilations {}",
                     transposed ? "ConvTranspose" : "Conv", to_string(shape_), filters.groups,
                     to_string(settings_.strides), to_string(settings_.dilations));
}

std::optional<Shape> convolved_shape(const Infer& op, size_t weights, bool transposed) {
  if (!op.has_rank(0) && !op.has_rank(weights)) return std::nullopt;
  const size_t rank = op.rank(op.has_rank(weights) ? weights : 0);
  const Shape x = shape_or(op, 0, rank);
  const Shape w = shape_or(op, weights, rank);
  if (!is_known(w)) return of_rank(rank);
  const ConvWeights filters(op.attributes(), w, transposed);
  const Window window = filters.window(op.attributes(), x);
  return nchw(x[0], filters.results, transposed ? window.input : window.output);
}

}  // namespace onnxrun
