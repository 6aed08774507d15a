#pragma once

// Winograd's inner product (bands-inl.hpp) adds elements of A to those of B. That rounds like a
// plain sum only between numbers of like size, so both are first scaled by powers of two. The
// scales that B needs are its "balance".

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// The floats that write_balance() needs.
size_t balance_size(const PackedMatrix& b);
void write_balance(const PackedMatrix& b, float* balance);
/// `balance`, or null if the matrix is to be summed plainly: one that is not finite, or that
/// someone designed, so that its reader may rely on exact zeros, signs and integers.
const float* if_usable(const float* balance);

}  // namespace onnxrun
