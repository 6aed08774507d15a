#include "proto/graph_reader.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "proto/attribute_decoder.hpp"
#include "proto/overrides.hpp"
#include "proto/scope.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/graph/order.hpp"
#include "runtime/values/identical.hpp"

namespace onnxrun {
namespace {

constexpr size_t kMaxCallDepth = 100;
// Functions that each call the next twice would otherwise expand without end.
constexpr size_t kMaxExpandedNodes = 1'000'000;
// What one file could hold if the calls were written out.
constexpr size_t kMaxExpandedBytes = size_t{2} << 30;

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;
using Opsets = std::map<std::string_view, int, std::less<>>;

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const Repeated<pb::OperatorSetIdProto>& imports, Opsets opsets) {
  for (const pb::OperatorSetIdProto& import : imports) {
    opsets[plain_domain(import.domain())] =
        static_cast<int>(std::clamp<int64_t>(import.version(), 0, INT32_MAX));
  }
  return opsets;
}

// The model, or one call of a function: what its nodes' versions and references mean.
struct Context {
  struct Argument {
    const pb::AttributeProto* attribute;
    /// Where it was written, which matters if it is a graph.
    const Context* context;
    Scope* scope;
  };

  Opsets opsets;
  std::map<std::string_view, Argument> arguments;

  // The attribute is null if it refers to an argument that the call does not have.
  Argument resolve(const pb::AttributeProto& attribute, Scope& scope) const {
    if (attribute.ref_attr_name().empty()) return {&attribute, this, &scope};
    const auto found = arguments.find(attribute.ref_attr_name());
    return found == arguments.end() ? Argument{} : found->second;
  }
};

class GraphReader {
 public:
  GraphReader(const pb::ModelProto& model, TensorDecoder& tensors, const Overrides& overrides,
              std::vector<std::string>& tolerated)
      : tensors_(tensors), overrides_(overrides), tolerated_(tolerated) {
    for (const pb::FunctionProto& function : model.functions()) {
      functions_[{plain_domain(function.domain()), function.name(), function.overload()}] =
          &function;
    }
  }

  void read(const pb::GraphProto& proto, Scope& scope, const Context& context, bool is_main) {
    Graph& graph = scope.graph;
    const size_t names = proto.input_size() + proto.initializer_size() + proto.node_size();
    scope.reserve(names);
    graph.values.reserve(names);
    graph.nodes.reserve(proto.node_size());
    for (const pb::ValueInfoProto& input : proto.input()) {
      graph.inputs.push_back(scope.define(input.name()));
    }
    if (is_main) scope.first_constant = proto.input_size();
    for (const pb::TensorProto& tensor : proto.initializer()) {
      const std::optional<Tensor> given = is_main ? overrides_.replacement(tensor) : std::nullopt;
      initialize(scope, tensor.name(), given ? *given : view(tensor));
    }
    for (const pb::SparseTensorProto& sparse : proto.sparse_initializer()) {
      initialize(scope, sparse.values().name(), tensors_.densify(sparse));
    }
    for (const pb::NodeProto& node : proto.node()) {
      // Tools that turn Constant nodes into initializers, or the reverse, may leave both.
      const pb::TensorProto* value = constant_value(node);
      if (value != nullptr) {
        initialize(scope, node.output(0), view(*value));
      } else {
        define_outputs(node, scope, {});
      }
    }
    // Nothing can override a body's initializer, though IR version 3 lists it as an input.
    if (!is_main) std::erase_if(graph.inputs, [&](ValueId input) { return graph.peek(input); });

    read_nodes(proto.node(), scope, context);
    for (const pb::ValueInfoProto& output : proto.output()) {
      graph.outputs.push_back(scope.resolve(output.name()));
      require(graph.outputs.back() != kNoValue, "a graph output has no value");
      if (!is_main) graph.output_types.push_back(decode_type(output.type()));
    }
    sort_nodes(graph);
  }

 private:
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  static void set_constant(Graph& graph, ValueId value, Tensor tensor) {
    graph.values[value].dtype = tensor.dtype();
    graph.values[value].constant = std::make_shared<Tensor>(std::move(tensor));
  }

  Tensor view(const pb::TensorProto& proto) {
    Tensor tensor = tensors_.view(proto);
    for (const pb::StringStringEntryProto& entry : proto.external_data()) {
      if (entry.key() == "length" && entry.value() == "0" && tensor.size() > 0) {
        tolerated_.emplace_back("external data has the length 0; its shape gives the length");
      }
    }
    return tensor;
  }

  void initialize(Scope& scope, const std::string& name, Tensor tensor) {
    const ValueId* known = scope.find(name);
    const Tensor* earlier = known != nullptr ? scope.graph.peek(*known) : nullptr;
    if (earlier != nullptr && identical(*earlier, tensor)) {
      tolerated_.push_back("the constant \"" + name + "\" is defined twice, identically");
      return;
    }
    const bool is_default =
        known != nullptr && earlier == nullptr && *known < std::ssize(scope.graph.inputs);
    set_constant(scope.graph, is_default ? *known : scope.define(name), std::move(tensor));
  }

  // All outputs get their values before any node is read, since the nodes may be unsorted.
  static void define_outputs(const pb::NodeProto& node, Scope& scope,
                             const std::map<std::string_view, ValueId>& results) {
    for (const std::string& name : node.output()) {
      const auto result = results.find(name);
      if (result != results.end()) {
        scope.define(name, result->second);
      } else if (!name.empty()) {
        scope.define(name);
      }
    }
  }

  void read_nodes(const Repeated<pb::NodeProto>& nodes, Scope& scope, const Context& context) {
    for (const pb::NodeProto& proto : nodes) {
      expanded_nodes_ += calls_.empty() ? 0 : 1;
      require(expanded_nodes_ <= kMaxExpandedNodes,
              "its functions expand to more than the limit of {} nodes", kMaxExpandedNodes);
      Node node{.name = proto.name().empty() ? "" : scope.prefix + proto.name(),
                .op = qualified_name(proto.domain(), proto.op_type())};
      node.inputs.reserve(proto.input_size());
      for (const std::string& name : proto.input()) node.inputs.push_back(scope.resolve(name));
      for (const std::string& name : proto.output()) node.outputs.push_back(scope.resolve(name));

      const std::string_view domain = plain_domain(proto.domain());
      const auto function = functions_.find({domain, proto.op_type(), proto.overload()});
      if (function != functions_.end()) {
        expand(*function->second, proto, node, scope, context);
        continue;
      }
      require(!proto.op_type().empty() && domain_of(node.op) == domain && domain != kOwnDomain,
              "\"{}\" is not the name of an operator that a model may use", node.op);
      node.opset = opset_of(proto, context);
      if (const pb::TensorProto* value = constant_value(proto)) {
        // Outside a function it has been read already, as an initializer.
        if (node.outputs[0] != kNoValue && scope.graph.peek(node.outputs[0]) == nullptr) {
          set_constant(scope.graph, node.outputs[0], view(*value));
        }
        if (proto.attribute_size() > 1) {
          tolerated_.emplace_back("Constant has attributes besides its value, which are ignored");
        }
        continue;
      }
      read_attributes(proto, node, scope, context);
      // Exporters use the attributes of Constant-12, such as value_ints, in any opset.
      if (node.op == "Constant" && node.opset < 12 && proto.attribute_size() == 1 &&
          proto.attribute(0).name().starts_with("value_")) {
        tolerated_.push_back("Constant has " + proto.attribute(0).name() + " before opset 12");
        node.opset = 12;
      }
      scope.graph.nodes.push_back(std::move(node));
    }
  }

  int opset_of(const pb::NodeProto& node, const Context& context) {
    const std::string_view domain = plain_domain(node.domain());
    if (const auto opset = context.opsets.find(domain); opset != context.opsets.end()) {
      return opset->second;
    }
    require(!context.opsets.empty(), "it uses {}, but imports no opset", node.op_type());
    tolerated_.push_back("the domain " + std::string(domain.empty() ? "ai.onnx" : domain) +
                         " is not imported; its newest opset is used");
    return kNewestOpset;
  }

  // The tensor of a Constant node that holds one, otherwise null.
  const pb::TensorProto* constant_value(const pb::NodeProto& node) const {
    if (node.op_type() != "Constant" || !plain_domain(node.domain()).empty() ||
        node.input_size() > 0 || node.output_size() != 1 || node.output(0).empty() ||
        functions_.contains({"", "Constant", node.overload()})) {
      return nullptr;
    }
    const pb::TensorProto* value = nullptr;
    for (const pb::AttributeProto& attribute : node.attribute()) {
      if (attribute.name().find("value") == std::string::npos) continue;
      if (value != nullptr || attribute.name() != "value" || !attribute.has_t()) return nullptr;
      value = &attribute.t();
    }
    return value;
  }

  void read_attributes(const pb::NodeProto& proto, Node& node, Scope& scope,
                       const Context& context) {
    std::vector<std::pair<Graph*, std::map<ValueId, ValueId>>> bodies;
    std::set<ValueId> captures;
    for (const pb::AttributeProto& written : proto.attribute()) {
      const Context::Argument argument = context.resolve(written, scope);
      if (argument.attribute == nullptr) continue;
      require(!node.attributes.has(written.name()), "a {} node has the attribute \"{}\" twice",
              node.op, written.name());
      if (type_of(*argument.attribute) != pb::AttributeProto::GRAPH) {
        node.attributes.set(decode_attribute(written.name(), *argument.attribute, tensors_));
        continue;
      }
      require(++depth_ <= kMaxGraphDepth, "its graphs are nested more than {} deep",
              kMaxGraphDepth);
      Attribute body(written.name(), Graph());
      const bool sees_outside = &argument.scope->graph == &scope.graph;
      Scope inner(*body.graph, sees_outside ? argument.scope : nullptr);
      read(argument.attribute->g(), inner, *argument.context, false);
      --depth_;
      if (node.op == "Loop") widen_loop_inputs(argument.attribute->g(), *body.graph);
      for (const auto& capture : inner.captured) captures.insert(capture.first);
      bodies.emplace_back(body.graph.get(), std::move(inner.captured));
      node.attributes.set(std::move(body));
    }

    node.captures = captures.size();
    for (const ValueId outside : captures) {
      node.inputs.push_back(outside);
      for (auto& [body, captured] : bodies) {
        body->inputs.push_back(captured.contains(outside) ? captured[outside] : body->add_value());
      }
    }
  }

  // A Loop gives its body the trip's number and the condition as scalars. A body that declares one
  // as [1] was written for that shape.
  void widen_loop_inputs(const pb::GraphProto& proto, Graph& body) {
    for (size_t input = 0; input < std::min<size_t>(body.inputs.size(), 2); ++input) {
      if (proto.input(input).type().tensor_type().shape().dim_size() != 1) continue;
      const ValueId declared = std::exchange(body.inputs[input], body.add_value());
      const Attributes first_axis{{"axes", Shape{0}}};
      body.nodes.insert(body.nodes.begin(), {.op = "Unsqueeze",
                                             .opset = 1,
                                             .inputs = {body.inputs[input]},
                                             .outputs = {declared},
                                             .attributes = first_axis});
      tolerated_.emplace_back("a Loop's body declares its counter or condition as [1]");
    }
  }

  void count_expansion(const pb::FunctionProto& function, const std::string& prefix) {
    expanded_bytes_ += function.ByteSizeLong();
    for (const pb::NodeProto& node : function.node()) {
      expanded_bytes_ += (1 + node.output_size()) * prefix.size();
    }
    require(expanded_bytes_ <= kMaxExpandedBytes,
            "its functions expand to more than the limit of 2 GB");
  }

  void expand(const pb::FunctionProto& function, const pb::NodeProto& proto, const Node& call,
              Scope& caller, const Context& outer) {
    require(std::ranges::find(calls_, &function) == calls_.end(),
            "the function {} is recursive: it calls itself", call.op);
    require(calls_.size() < kMaxCallDepth, "its functions call each other more than {} deep",
            kMaxCallDepth);
    require(call.inputs.size() <= function.input_size() &&
                call.outputs.size() <= function.output_size(),
            "a call of the function {} has more inputs or outputs than the function", call.op);

    // Only the innermost call is named, or deep calls would have very long names.
    Scope scope(caller.graph, nullptr,
                (proto.name().empty() ? proto.op_type() : proto.name()) + "/");
    scope.first_constant = caller.first_constant;
    count_expansion(function, scope.prefix);
    Context context{read_opsets(function.opset_import(), outer.opsets)};
    for (const pb::AttributeProto& preset : function.attribute_proto()) {
      context.arguments[preset.name()] = {&preset, &context, &scope};
    }
    for (const pb::AttributeProto& written : proto.attribute()) {
      const Context::Argument argument = outer.resolve(written, caller);
      if (argument.attribute != nullptr) context.arguments[written.name()] = argument;
    }

    for (int i = 0; i < function.input_size(); ++i) scope.define(function.input(i), call.input(i));
    std::map<std::string_view, ValueId> results;
    for (int i = 0; i < function.output_size(); ++i) {
      if (call.output(i) != kNoValue) results.emplace(function.output(i), call.output(i));
    }
    for (const pb::NodeProto& node : function.node()) define_outputs(node, scope, results);
    calls_.push_back(&function);
    read_nodes(function.node(), scope, context);
    calls_.pop_back();

    // A result that is also an input or another result has no node of its own yet.
    for (int i = 0; i < function.output_size(); ++i) {
      const ValueId result = scope.resolve(function.output(i));
      if (call.output(i) == kNoValue || call.output(i) == result) continue;
      scope.graph.nodes.push_back({.op = "Identity",
                                   .opset = kNewestOpset,
                                   .inputs = {result},
                                   .outputs = {call.outputs[i]}});
    }
  }

  TensorDecoder& tensors_;
  const Overrides& overrides_;
  std::vector<std::string>& tolerated_;
  std::map<FunctionKey, const pb::FunctionProto*> functions_;
  std::vector<const pb::FunctionProto*> calls_;
  size_t expanded_nodes_ = 0;
  size_t expanded_bytes_ = 0;
  int depth_ = 0;
};

ValueInfo read_info(const pb::ValueInfoProto& proto, const Overrides& overrides) {
  try {
    ValueInfo info{proto.name(), decode_type(proto.type())};
    overrides.fix_dimensions(proto.type(), info.type);
    return info;
  } catch (const Error& error) {
    fail(error.code(), "\"{}\": {}", proto.name(), error.what());
  }
}

void describe_inputs(const pb::GraphProto& proto, const Overrides& overrides, ParsedModel& model) {
  Graph& graph = model.graph;
  std::stable_partition(graph.inputs.begin(), graph.inputs.end(),
                        [&](ValueId input) { return !graph.peek(input); });
  for (const ValueId input : graph.inputs) {
    // The inputs were the first values to be made, so an id is also a position.
    ValueInfo info = read_info(proto.input(input), overrides);
    DType& dtype = graph.values[input].dtype;
    info.has_default = graph.peek(input) != nullptr;
    if (info.has_default && info.type.kind == ValueType::Kind::unknown) {
      info.type = {ValueType::Kind::tensor, dtype};
    }
    const DType declared = info.type.kind == ValueType::Kind::tensor ? info.type.dtype : DType{};
    require(!info.has_default || declared == dtype, "input \"{}\" is {}, but its initializer is {}",
            info.name, describe(info.type), dtype);
    dtype = declared;
    model.inputs.push_back(std::move(info));
  }
}

}  // namespace

ParsedModel read_graph(const pb::ModelProto& model, TensorDecoder& tensors,
                       const LoadOptions& options) {
  ParsedModel parsed;
  const Overrides overrides(options);
  // Opset imports came with IR version 3.
  const Opsets implied = model.ir_version() < 3 ? Opsets{{"", 1}} : Opsets{};
  const Context context{read_opsets(model.opset_import(), implied)};
  Scope scope(parsed.graph, nullptr);
  GraphReader(model, tensors, overrides, parsed.tolerated)
      .read(model.graph(), scope, context, true);
  describe_inputs(model.graph(), overrides, parsed);
  for (const pb::ValueInfoProto& output : model.graph().output()) {
    parsed.outputs.push_back(read_info(output, overrides));
  }
  return parsed;
}

}  // namespace onnxrun
