#include "ops/families/linear/fused.hpp"

#include <algorithm>
#include <vector>

#include "ops/kernels/gemm/balance.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/values/weight_pages.hpp"

namespace onnxrun {

PackedMatrix packed_matrix(const Prepare& op, size_t input) {
  return {.depth = static_cast<size_t>(op.attributes().integer("depth")),
          .columns = static_cast<size_t>(op.attributes().integer("columns")),
          .format = static_cast<PanelFormat>(std::ranges::find(kPanelTypes, op.dtype(input)) -
                                             kPanelTypes.begin())};
}

PackedMatrix with_balance(Prepare& op, const Tensor& panels, PackedMatrix matrix) {
  matrix.data = reinterpret_cast<const float*>(panels.bytes());
  const Tensor balance =
      op.packed({&panels}, fmt::format("balance of depth {}", matrix.depth), [&] {
        Tensor made = allocate_weights(DType::float32, balance_size(matrix));
        write_balance(matrix, made.data<float>().data());
        return made;
      });
  matrix.balance = if_usable(balance.data<float>().data());
  return matrix;
}

std::optional<Epilogue> Epilogue::plan(Prepare& op, const Shape& output) {
  if (op.has_input(kAddend) && op.shape(kAddend) != output) return std::nullopt;
  const Attributes& attributes = op.attributes();
  Epilogue epilogue;
  epilogue.clamp = {attributes.real_or("low", Clamp().low),
                    attributes.real_or("high", Clamp().high)};
  if (!attributes.has("chain")) return epilogue;

  std::vector<ChainInput> inputs{{DType::float32, output}};
  for (size_t input = kFirstOperand; input < op.input_count(); ++input) {
    if (op.kind(input) != Value::Kind::tensor) return std::nullopt;
    inputs.push_back({op.dtype(input), op.shape(input)});
  }
  epilogue.chain_ = compile_chain(attributes.graph("chain"), inputs, op.registry());
  if (!epilogue.chain_ || epilogue.chain_->shape != output) return std::nullopt;
  epilogue.width_ = output.back();
  epilogue.offset_ = attributes.integer_or("offset", 0);
  return epilogue;
}

FunctionRef<void(const Block&, size_t)> Epilogue::begin(Run& run) {
  if (!chain_) return {};
  inputs_[0] = output_ = run.out<float>(0);
  for (size_t input = kFirstOperand; input < run.input_count(); ++input) {
    inputs_[1 + input - kFirstOperand] = run.in(input);
  }
  chain_->run_stages(inputs_.data(), run.pool());
  return *this;
}

void Epilogue::operator()(const Block& block, size_t /*thread*/) const {
  const Program& program = chain_->program;
  const size_t first = block.row * width_ + offset_ + block.column;
  if (block.columns == width_)
    return program.run(inputs_.data(), output_, first, block.rows * width_);
  for (size_t row = 0; row < block.rows; ++row) {
    program.run(inputs_.data(), output_, first + row * width_, block.columns);
  }
}

}  // namespace onnxrun
