#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/kernels/program/program.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

/// A chain of elementwise nodes, which its "body" holds.
inline constexpr std::string_view kFusedChain = "onnxrun:Elementwise";

/// The most inputs that an elementwise node or a chain of them reads.
inline constexpr size_t kMaxChainInputs = 32;

/// Elementwise nodes, compiled for concrete inputs.
struct Chain {
  Chain() = default;
  Chain(Program program, DType dtype, const Shape& shape)
      : program(std::move(program)), dtype(dtype), shape(shape) {}

  /// Computes the intermediates that are smaller than the result, which `program` then reads.
  /// Call it once before running any part of `program`.
  void run_stages(const void* const* inputs, ThreadPool& pool);

  Program program;
  DType dtype = DType::undefined;
  Shape shape;
  std::vector<std::pair<Program, Tensor>> stages;
};

struct ChainInput {
  DType dtype;
  Shape shape;
};

/// Compiles a graph of elementwise nodes with one output, whose constants must outlive the result.
/// Returns nothing if the nodes must run one by one.
std::optional<Chain> compile_chain(const Graph& body, std::span<const ChainInput> inputs,
                                   const Registry& registry);

/// Declares the node's output, and returns the kernel that runs `chain` on the node's inputs.
Kernel bind_chain(Prepare& op, Chain chain);

}  // namespace onnxrun
