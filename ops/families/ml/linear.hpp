#pragma once

// Linear models, which a support vector machine without support vectors is too.

#include "ops/families/ml/common.hpp"
#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// `count` vectors of `length` floats that lie `stride` apart, packed as a matrix's columns.
struct Columns {
  Columns(const float* vectors, size_t count, size_t length, size_t stride)
      : matrix(pack({vectors, length, count, 1, stride},
                    memory.reserve<float>(packed_size(length, count)))) {}
  Buffer memory;
  PackedMatrix matrix;
};

/// Both read the node's "coefficients". The first leaves the post-transform to its caller.
Kernel regress_linearly(Prepare& op, int64_t targets, std::span<const float> intercepts);
Kernel classify_linearly(Prepare& op, std::span<const float> intercepts);

}  // namespace onnxrun
