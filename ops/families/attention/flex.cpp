// FlexAttention: attention whose scores and probabilities pass through bodies of the model's own.

#include "ops/common/composite.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/attention/heads.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kQ, kK, kV };

/// Adds the nodes of a modifier, if the node has it, and returns what they make of `value`.
ValueId apply_modifier(const Prepare& op, Composite& graph, std::string_view name, ValueId value) {
  if (!op.attributes().has(name)) return value;
  const Graph& body = op.attributes().graph(name);
  const size_t captures = op.node().captures;
  require(body.inputs.size() == 1 + captures && body.outputs.size() == 1,
          "{} must have one input and one output", name);
  std::vector<ValueId> renamed(body.values.size(), kNoValue);
  renamed[body.inputs[0]] = value;
  for (size_t i = 0; i < captures; ++i) {
    renamed[body.inputs[1 + i]] = graph.input(op.input_count() - captures + i);
  }
  const auto rename = [&](ValueId id) {
    if (id == kNoValue) return id;
    const Tensor* constant = body.peek(id);
    return constant ? graph.constant(*constant) : renamed[id];
  };
  for (const Node& node : body.nodes) {
    std::vector<ValueId> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), rename);
    const std::vector<ValueId> outputs = graph.add_copy(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) renamed[node.outputs[i]] = outputs[i];
    }
  }
  return rename(body.outputs[0]);
}

/// Modifiers take all the scores at once, so this one holds them.
Kernel flex_attention(Prepare& op) {
  for (const size_t input : {kQ, kK, kV}) {
    require(op.rank(input) == 4, "{} must have rank 4", op.shape(input));
  }
  AttentionPlan plan =
      plan_attention(Heads::of(op.shape(kQ)), Heads::of(op.shape(kK)), Heads::of(op.shape(kV)));
  const Attributes& attributes = op.attributes();
  if (attributes.has("scale")) plan.scale = attributes.real("scale");
  Composite graph(op);
  if (!attributes.has("score_mod") && !attributes.has("prob_mod")) {
    Attributes scale;
    if (const Attribute* given = attributes.find("scale")) scale.set(*given);
    return graph.finish(
        {graph.add("Attention", {graph.input(kQ), graph.input(kK), graph.input(kV)}, scale)});
  }

  const DType compute = op.dtype(kQ) == DType::float64 ? DType::float64 : DType::float32;
  const DType precision =
      attributes.has("softmax_precision") ? attributes.element_type("softmax_precision") : compute;
  const auto wide = [&](size_t input) { return graph.cast(graph.input(input), compute); };
  // The heads of a group are stacked as one head with more queries.
  const auto with_heads = [&](ValueId value, int64_t heads, int64_t columns) {
    const int64_t rows = heads == 0 ? plan.queries : plan.heads / heads * plan.queries;
    return graph.reshape(value, {plan.batch, heads, rows, columns});
  };
  const ValueId keys = graph.transpose(wide(kK), {0, 1, 3, 2});
  ValueId x = graph.add("MatMul", {with_heads(wide(kQ), plan.key_heads, plan.depth), keys});
  x = graph.add("Mul", {with_heads(x, plan.heads, plan.keys), graph.scalar(plan.scale, compute)});
  x = apply_modifier(op, graph, "score_mod", graph.cast(x, precision));
  x = apply_modifier(op, graph, "prob_mod", graph.add("Softmax", {x}));
  x = graph.add("MatMul",
                {with_heads(graph.cast(x, compute), plan.key_heads, plan.keys), wide(kV)});
  return graph.finish({graph.cast(with_heads(x, plan.heads, plan.value_depth), op.dtype(kQ))});
}

Shape flex_shape(const Infer& op) {
  return attended_shape(heads_shape(op.shape(kQ), 0), heads_shape(op.shape(kV), 0)[3], 4);
}

constexpr OpRow kRows[] = {
    {"ai.onnx.preview:FlexAttention",
     {1},
     flex_attention,
     {shaped<flex_shape>},
     "Attention Reshape Transpose MatMul Mul Softmax"},
};

}  // namespace

std::span<const OpRow> flex_attention_ops() { return selected<kRows>(); }

}  // namespace onnxrun
