#include "ops/families/elementwise/chain.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/families.hpp"
#include "runtime/graph/check.hpp"

namespace onnxrun {
namespace {

class ChainCompiler final : Infer::Source {
 public:
  ChainCompiler(const Graph& body, std::span<const ChainInput> inputs, const Registry& registry)
      : body_(body), registry_(registry), values_(body.values.size()) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      Known& input = values_[body.inputs[position]];
      input.dtype = inputs[position].dtype;
      input.shape = inputs[position].shape;
      input.position = position;
    }
    for (ValueId value = 0; value < std::ssize(values_); ++value) {
      if (const Tensor* tensor = body.peek(value)) {
        values_[value] = {tensor->dtype(), tensor->shape(), tensor->bytes()};
      }
    }
  }

  std::optional<Chain> compile() {
    for (const Node& node : body_.nodes) {
      if (!naming(node, body_, [&] { return add_result(node); })) return std::nullopt;
    }
    const ValueId output = body_.outputs[0];
    chain_.program = compile(output);
    chain_.dtype = values_[output].dtype;
    chain_.shape = values_[output].shape;
    return std::move(chain_);
  }

 private:
  struct Known {
    DType dtype = DType::undefined;
    Shape shape;
    /// Set for a constant, and for an intermediate once it has a stage.
    const void* address = nullptr;
    size_t position = 0;
    const Node* producer = nullptr;
  };

  DType dtype(ValueId value) override { return values_[value].dtype; }
  const Shape* shape(ValueId value) override { return &values_[value].shape; }
  const Tensor* elements(ValueId value) override { return body_.peek(value); }

  // Returns false if an operand is too wide for a lane, or broadcasts as before opset 7.
  bool add_result(const Node& node) {
    const Infer op(node, *this);
    for (size_t input = 0; input < op.input_count(); ++input) {
      if (!op.has_input(input)) continue;
      if (size_of(op.dtype(input)) > sizeof(double)) return false;
      if (op.count(input) != 1 && aligned_shape(op, input) != op.shape(input)) return false;
    }
    Known& result = values_[node.outputs[0]];
    result.shape = elementwise_shape(op);
    result.producer = &node;
    return size_of(body_.values[node.outputs[0]].dtype) <= sizeof(double);
  }

  Program compile(ValueId result) {
    Program program(values_[result].shape);
    std::vector<Term> terms(values_.size());
    const Term term = emit(*values_[result].producer, program, terms);
    values_[result].dtype = term.dtype;
    program.finish(term.operand);
    return program;
  }

  Term emit(const Node& node, Program& program, std::vector<Term>& terms) {
    std::vector<Term> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      Term& term = terms[node.inputs[i]];
      if (term.is_absent()) term = read(node.inputs[i], program, terms);
      inputs[i] = term;
    }
    return naming(node, body_, [&] {
      check_input_types(node, registry_, [&](size_t i) {
        return TypeTag{inputs[i].is_absent() ? Value::Kind::none : Value::Kind::tensor,
                       inputs[i].dtype};
      });
      Emitter emitter(program);
      return as_elementwise(node)->emit(emitter, node, inputs);
    });
  }

  Term read(ValueId value, Program& program, std::vector<Term>& terms) {
    Known& known = values_[value];
    if (known.producer != nullptr && known.shape.elements() == program.size()) {
      return emit(*known.producer, program, terms);
    }
    // Inlined, a small intermediate would be computed again for each element that it spreads to.
    if (known.producer != nullptr && known.address == nullptr) {
      Program stage = compile(value);
      chain_.stages.emplace_back(std::move(stage), Tensor(known.dtype, known.shape));
      known.address = chain_.stages.back().second.bytes();
    }
    const size_t width = size_of(known.dtype);
    const Tensor* constant = body_.peek(value);
    if (constant != nullptr && constant->size() == 1) {
      return {program.constant(known.address, width), known.dtype, constant};
    }
    return {known.address != nullptr ? program.fixed(known.address, width, known.shape)
                                     : program.input(known.position, width, known.shape),
            known.dtype};
  }

  const Graph& body_;
  const Registry& registry_;
  std::vector<Known> values_;
  Chain chain_;
};

Kernel prepare_chain(Prepare& op) {
  std::vector<ChainInput> inputs;
  inputs.reserve(op.input_count());
  for (size_t input = 0; input < op.input_count(); ++input) {
    if (op.kind(input) != Value::Kind::tensor) return run_unfused(op);
    inputs.push_back({op.dtype(input), op.shape(input)});
  }
  std::optional<Chain> chain = compile_chain(op.attributes().graph("body"), inputs, op.registry());
  return chain ? bind_chain(op, std::move(*chain)) : run_unfused(op);
}

constexpr OpRow kRows[] = {{kFusedChain, {1}, prepare_chain}};

}  // namespace

void Chain::run_stages(const void* const* inputs, ThreadPool& pool) {
  for (auto& [stage, result] : stages) {
    if (result.size() > 0) stage.run(inputs, result.bytes(), pool);
  }
}

std::optional<Chain> compile_chain(const Graph& body, std::span<const ChainInput> inputs,
                                   const Registry& registry) {
  return ChainCompiler(body, inputs, registry).compile();
}

Kernel bind_chain(Prepare& op, Chain chain) {
  op.output(0, chain.dtype, chain.shape);
  for (size_t input = 0; input < op.input_count(); ++input) {
    if (op.has_input(input) && op.size(input) == chain.program.size()) op.allow_in_place(0, input);
  }
  return [chain = std::move(chain)](Run& run) mutable {
    std::array<const void*, kMaxChainInputs> inputs;
    for (size_t input = 0; input < run.input_count(); ++input) inputs[input] = run.in(input);
    ThreadPool& pool = run.pool();
    chain.run_stages(inputs.data(), pool);
    chain.program.run(inputs.data(), run.out(0), pool);
  };
}

std::span<const OpRow> chain_ops() { return kRows; }

}  // namespace onnxrun
