#include "runtime/passes/editor.hpp"

#include <algorithm>
#include <utility>

#include "runtime/graph/check.hpp"
#include "runtime/graph/infer.hpp"
#include "runtime/graph/order.hpp"

namespace onnxrun {
namespace {

// Bounds the search when a pattern has missed one of its inputs.
constexpr size_t kMaxFusedNodes = 128;
// A value that is read more often than this is taken to have several readers.
constexpr size_t kMaxRepeats = 16;

}  // namespace

Editor::Editor(Graph& graph, const Registry& registry)
    : Builder(graph, registry), graph_(graph), uses_(graph.values.size()) {
  for (Node& node : graph.nodes) link(node);
  for (size_t i = 0; i < graph.outputs.size(); ++i) uses_[graph.outputs[i]].outputs.push_back(i);
}

Editor::~Editor() = default;

void Editor::sweep(Graph& graph, const Registry& registry,
                   FunctionRef<void(Editor&, Node&)> visit) {
  Editor editor(graph, registry);
  for (Node& node : graph.nodes) {
    editor.visited_ = &node;
    if (!node.op.empty()) visit(editor, node);
    editor.added_until_.push_back(editor.added_.size());
    editor.release_unread_constants();
  }
  editor.finish();
}

Node* Editor::producer(ValueId value, std::string_view op) const {
  Node* node = value == kNoValue ? nullptr : uses_[value].producer;
  return node != nullptr && (op.empty() || node->op == op) ? node : nullptr;
}

std::span<Node* const> Editor::readers(ValueId value) const {
  const Uses& uses = uses_[value];
  if (uses.readers.size() != uses.read_count) {
    std::erase_if(uses.readers, [](const Node* node) { return node->op.empty(); });
  }
  return uses.readers;
}

bool Editor::is_used(ValueId value) const {
  return value != kNoValue && (is_output(value) || uses_[value].read_count > 0);
}

Node* Editor::only_reader(ValueId value, std::string_view op) const {
  if (!is_used(value) || is_output(value) || uses_[value].read_count > kMaxRepeats) return nullptr;
  Node* first = readers(value)[0];
  const bool alone = std::ranges::all_of(readers(value), [&](Node* node) { return node == first; });
  return alone && (op.empty() || first->op == op) ? first : nullptr;
}

Node& Editor::insert(Node made) {
  Node& node = *added_.emplace_back(std::make_unique<Node>(std::move(made)));
  if (node.name.empty()) node.name = visited_->name;
  // Later passes trust the types, and the schema of a node that is lowered may have allowed more.
  try {
    if (node.opset == kNewestOpset) check_input_types(node, registry(), graph_);
  } catch (const Error& error) {
    fail(error.code(), "{}: as {}, {}", describe(*visited_, graph_), node.op, error.what());
  }
  std::vector<Node*> former;
  for (const ValueId output : node.outputs) former.push_back(disown(output));
  link(node);
  const auto is_described = [&](ValueId value) { return value == kNoValue || shape(value); };
  if (std::ranges::all_of(node.outputs, is_described)) {
    infer_types(node, graph_);
  } else {
    infer_facts(node, graph_);
  }
  for (Node* old : former) remove_if_unused(old);
  reordered_ = true;
  return node;
}

Node* Editor::fuse(std::vector<ValueId> outputs, std::string_view op, std::vector<ValueId> inputs,
                   Attributes attributes) {
  for (const ValueId input : inputs) body_.add_input(input);
  std::vector<const Node*> members;
  bool is_closed = true;
  for (std::vector<ValueId> pending = outputs; is_closed && !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == kNoValue || body_.has(value) || graph_.peek(value) != nullptr) continue;
    const Node* node = producer(value);
    is_closed = node != nullptr && members.size() < kMaxFusedNodes;
    if (!is_closed || std::ranges::count(members, node) > 0) continue;
    members.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  for (auto node = members.rbegin(); node != members.rend(); ++node) body_.add_node(**node);
  Graph body = body_.finish(outputs);
  if (!is_closed) return nullptr;
  sort_nodes(body);
  attributes.set({"body", std::move(body)});
  return &replace(std::move(outputs), op, std::move(inputs), std::move(attributes));
}

void Editor::set_input(Node& node, size_t index, ValueId value) {
  if (index >= node.inputs.size()) node.inputs.resize(index + 1, kNoValue);
  const ValueId old = std::exchange(node.inputs[index], value);
  add_read(node, index);
  if (old != kNoValue) uses_[old].readers.erase(std::ranges::find(uses_[old].readers, &node));
  drop_read(old);
  remove_if_unused(producer(old));
  reordered_ = true;
}

void Editor::redirect(ValueId from, ValueId to) {
  if (from == to) return;
  const ValueDef& old = graph_.values[from];
  if (ValueDef& heir = graph_.values[to]; heir.name.empty() && producer(to) != nullptr) {
    heir.name = old.name;
    if (old.dtype != DType::undefined) heir.dtype = old.dtype;
    if (old.facts) heir.facts = old.facts;
  }
  for (Node* reader : std::exchange(uses_[from].readers, {})) {
    if (reader->op.empty()) continue;
    size_t input = uses_[from].farthest;
    if (reader->input(input) != from)
      input = std::ranges::find(reader->inputs, from) - reader->inputs.begin();
    reader->inputs[input] = to;
    add_read(*reader, input);
    drop_read(from);
  }
  for (const size_t position : std::exchange(uses_[from].outputs, {})) {
    graph_.outputs[position] = to;
    uses_[to].outputs.push_back(position);
  }
  remove_if_unused(producer(from));
  reordered_ = true;
}

void Editor::make_constant(ValueId value, Tensor tensor) {
  graph_.values[value].dtype = tensor.dtype();
  graph_.values[value].constant = std::make_shared<Tensor>(std::move(tensor));
  graph_.values[value].facts.reset();
  remove_if_unused(disown(value));
}

// Gives a value's producer an unread output in its place, and returns that producer.
Node* Editor::disown(ValueId value) {
  Node* old = producer(value);
  if (old == nullptr) return nullptr;
  const ValueId spare = add_value(dtype(value));
  *std::ranges::find(old->outputs, value) = spare;
  std::swap(uses_[value].producer, uses_[spare].producer);
  return old;
}

void Editor::link(Node& node) {
  for (size_t input = 0; input < node.inputs.size(); ++input) add_read(node, input);
  for (const ValueId output : node.outputs) {
    if (output != kNoValue) uses_[output].producer = &node;
  }
}

void Editor::add_read(Node& node, size_t input) {
  if (node.inputs[input] == kNoValue) return;
  Uses& uses = uses_[node.inputs[input]];
  uses.readers.push_back(&node);
  ++uses.read_count;
  uses.farthest = std::max<uint32_t>(uses.farthest, input);
}

void Editor::drop_read(ValueId value) {
  if (value == kNoValue || --uses_[value].read_count > 0) return;
  if (graph_.peek(value) != nullptr) unread_constants_.push_back(value);
}

void Editor::remove_if_unused(Node* node) {
  const auto used = [&](ValueId value) { return is_used(value); };
  for (std::vector<Node*> pending{node}; !pending.empty();) {
    Node* next = pending.back();
    pending.pop_back();
    if (next == nullptr || next->op.empty() || std::ranges::any_of(next->outputs, used)) continue;
    next->op.clear();
    for (const ValueId output : next->outputs) {
      if (output != kNoValue) uses_[output].producer = nullptr;
    }
    for (const ValueId input : next->inputs) {
      drop_read(input);
      pending.push_back(producer(input));
    }
  }
}

// Weights that have been packed leave memory at once, rather than when the sweep ends.
void Editor::release_unread_constants() {
  for (const ValueId value : unread_constants_) {
    if (!is_used(value)) graph_.values[value].constant.reset();
  }
  unread_constants_.clear();
}

void Editor::finish() {
  if (!added_.empty()) {
    // A new node goes after the one whose visit made it, so that lifetimes stay as they were.
    std::vector<Node> merged;
    merged.reserve(graph_.nodes.size() + added_.size());
    size_t next = 0;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!graph_.nodes[index].op.empty()) merged.push_back(std::move(graph_.nodes[index]));
      for (; next < added_until_[index]; ++next) {
        if (!added_[next]->op.empty()) merged.push_back(std::move(*added_[next]));
      }
    }
    graph_.nodes = std::move(merged);
  }
  std::erase_if(graph_.nodes, [](const Node& node) { return node.op.empty(); });
  if (reordered_) sort_nodes(graph_);
  remove_dead_code(graph_);
}

}  // namespace onnxrun
