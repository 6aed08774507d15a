#include "ops/families/control/body_shapes.hpp"

#include <algorithm>

#include "ops/common/axes.hpp"

namespace onnxrun {
namespace {

// Each trial infers the nested bodies again, so the work grows as a power of their depth.
constexpr int kDeepestTried = 2;
constexpr int kMostTrials = 3;

bool is_deeper(const Graph& graph, int depth) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
      return attribute.graph && (depth == 0 || is_deeper(*attribute.graph, depth - 1));
    });
  });
}

// Forgets whatever a trip that starts from `assumed` does not keep. Returns whether all is kept.
bool weaken(std::optional<Shape>& assumed, const Shape* next) {
  if (!assumed) return true;
  if (next == nullptr || next->size() != assumed->size()) {
    assumed.reset();
    return false;
  }
  bool kept = true;
  for (size_t axis = 0; axis < next->size(); ++axis) {
    int64_t& size = (*assumed)[axis];
    if (size == kUnknown || same_size(size, (*next)[axis])) continue;
    size = kUnknown;
    kept = false;
  }
  return kept;
}

// Weakens the carried shapes until a trip keeps them, so that by induction every trip has them.
bool find_invariants(const Graph& body, BodyInputs& inputs, Carrying carried) {
  for (int trial = 0; trial < kMostTrials && !is_deeper(body, kDeepestTried); ++trial) {
    Graph tried = body;
    for (size_t i = carried.first_input; i < carried.first_input + carried.count; ++i) {
      if (inputs[i]) tried.set_shape(tried.inputs[i], *inputs[i]);
    }
    infer_facts(tried);
    bool holds = true;
    for (size_t i = 0; i < carried.count; ++i) {
      holds &= weaken(inputs[carried.first_input + i],
                      tried.shape(tried.outputs[carried.first_output + i]));
    }
    if (holds) return true;
  }
  return false;
}

const Graph& infer_body(const Infer& op, const BodyInputs& inputs) {
  std::vector<const Shape*> shapes;
  for (const std::optional<Shape>& input : inputs) shapes.push_back(input ? &*input : nullptr);
  return op.body("body", shapes);
}

// Like infer_facts, but a fused node gives what the nodes that it stands for would.
void infer_through_fusions(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.schema != nullptr || !node.attributes.has("body")) {
      infer_facts(node, graph);
      continue;
    }
    Graph parts = node.attributes.graph("body");
    for (size_t i = 0; i < parts.inputs.size(); ++i) {
      if (node.input(i) != kNoValue) parts.values[parts.inputs[i]] = graph.values[node.inputs[i]];
    }
    infer_through_fusions(parts);
    for (size_t i = 0; i < parts.outputs.size(); ++i) {
      const Shape* shape = parts.shape(parts.outputs[i]);
      if (shape != nullptr && node.output(i) != kNoValue) graph.set_shape(node.outputs[i], *shape);
    }
  }
}

// The best that is known of an item: from these very inputs, from loading, or from the file.
Shape item_shape(const Shape* inferred, const Shape* loaded, const ValueType& declared) {
  Shape written;
  for (const Dimension& axis : declared.shape.value_or(std::vector<Dimension>())) {
    written.push_back(std::max<int64_t>(axis.size, 0));
  }
  Shape shape = loaded != nullptr ? *loaded : inferred != nullptr ? *inferred : written;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& size = shape[axis];
    if (!is_known(size) && inferred != nullptr && inferred->size() == shape.size())
      size = (*inferred)[axis];
    if (!is_known(size)) size = written.size() == shape.size() ? written[axis] : 0;
  }
  return shape;
}

}  // namespace

const Graph* infer_trips(const Infer& op, BodyInputs inputs, Carrying carried) {
  const Graph& written = op.attributes().graph("body");
  if (written.inputs.size() != inputs.size() + op.node().captures ||
      written.outputs.size() != carried.first_output + std::max(carried.count, op.output_count())) {
    return nullptr;
  }
  // Trials start from facts that need no assumption.
  BodyInputs certain = inputs;
  std::fill_n(certain.begin() + carried.first_input, carried.count, std::nullopt);
  const Graph& body = infer_body(op, certain);
  if (carried.count == 0 || !find_invariants(body, inputs, carried)) return &body;
  for (size_t i = 0; i < carried.count; ++i) {
    if (const auto& shape = inputs[carried.first_input + i]) op.output(i, *shape);
  }
  return &infer_body(op, inputs);
}

void state_stacked(const Infer& op, size_t output, const Shape* item, int64_t trips, int64_t axis) {
  if (item == nullptr) return;
  Shape shape = *item;
  // Without a trip, expect_items() may have to guess a size that a symbol stands for.
  for (int64_t& size : shape) size = is_known(size) || trips > 0 ? size : kUnknown;
  shape.insert(resolve_axis(axis, shape.size() + 1), trips);
  op.output(output, shape);
}

void expect_items(std::span<Stack> stacks, const Graph& body, size_t first,
                  std::span<const Value> inputs, const Run& run) {
  Graph tried = body;
  for (size_t i = 0; i < tried.inputs.size(); ++i) {
    const size_t from_back = tried.inputs.size() - i;
    const Value& value = i < inputs.size() ? inputs[i] : run.value(run.input_count() - from_back);
    if (!value.is_tensor()) continue;
    ValueDef& input = tried.values[tried.inputs[i]];
    input.dtype = value.dtype();
    tried.set_shape(tried.inputs[i], value.shape());
    if (value.tensor().bytes() != nullptr)
      input.constant = std::make_shared<Tensor>(value.tensor());
  }
  infer_through_fusions(tried);
  for (size_t i = 0; i < stacks.size(); ++i) {
    const ValueId item = body.outputs[first + i];
    const ValueType& declared = body.output_types[first + i];
    const DType inferred = tried.values[item].dtype;
    const DType dtype = inferred != DType::undefined ? inferred : declared.dtype;
    require(dtype != DType::undefined, "it made no trip, and its body's output {} has no type",
            first + i);
    stacks[i].expect(dtype, item_shape(tried.shape(item), body.shape(item), declared));
  }
}

}  // namespace onnxrun
