#pragma once

// All of GroupedMatMul but the products. Its second input has an entry for each group.

#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// Computes `c` from the rows `a` that have picked a group.
using GroupProduct = FunctionRef<void(int64_t group, const Tensor& a, Tensor& c)>;

/// Checks the inputs and states the output, for matrices of shape [groups, depth, columns].
void declare_grouped(const Infer& op, const Shape& matrices);
void multiply_groups(Run& run, GroupProduct product);

}  // namespace onnxrun
