// CausalConvWithState: a depthwise convolution over time that hands its last inputs on.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kX, kWeight, kBias, kHistory };

Shape history_shape(const Infer& op) {
  const Shape& x = op.shape(kX);
  const Shape& weight = op.shape(kWeight);
  require(x.size() == 3 && weight.size() == 3 && may_equal(weight[0], x[1]) &&
              may_equal(weight[1], 1) && weight[2] != 0,
          "the input {} and the weight {} must be [batch,channels,length] and [channels,1,taps]", x,
          weight);
  const int64_t dilation = op.attributes().integer_or("dilation", 1);
  require(dilation >= 1, "dilation must be positive, not {}", dilation);
  return {x[0], x[1], count_of({computed(std::minus(), weight[2], 1), dilation})};
}

void infer_causal_conv(const Infer& op) {
  op.output(1, history_shape(op));
  like_input(op);
}

Kernel causal_conv_with_state(Prepare& op) {
  const Shape& x = op.shape(kX);
  const Shape history = history_shape(op);
  const Shape dilation{op.attributes().integer_or("dilation", 1)};
  if (op.has_input(kHistory)) {
    require(op.shape(kHistory) == history, "past_state must be {}, not {}", history,
            op.shape(kHistory));
  }
  const bool activate = op.attributes().choice("activation", {"none", "silu", "swish"}) != 0;

  Composite graph(op);
  const ValueId past = op.has_input(kHistory)
                           ? graph.input(kHistory)
                           : graph.constant(Tensor::zeros(op.dtype(kX), history));
  const ValueId padded = graph.add("Concat", {past, graph.input(kX)}, {{"axis", 2}});
  const ValueId present = graph.slice(padded, 2, x[2], INT64_MAX);
  if (op.size(kX) == 0) return graph.finish({graph.input(kX), present});
  const ValueId y = graph.add("Conv", {padded, graph.input(kWeight), graph.input(kBias)},
                              {{"group", x[1]}, {"dilations", dilation}});
  return graph.finish({activate ? graph.add("Swish", {y}) : y, present});
}

constexpr OpRow kRows[] = {
    {"CausalConvWithState",
     {27, 29},
     widened<causal_conv_with_state>,
     {infer_causal_conv},
     "Concat Slice Conv Swish"},
};

}  // namespace

std::span<const OpRow> causal_conv_ops() { return selected<kRows>(); }

}  // namespace onnxrun
