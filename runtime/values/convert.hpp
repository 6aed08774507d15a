#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// Cast's attributes. They bear on float8 targets only.
struct Rounding {
  enum class Mode : uint8_t { up, down, nearest };
  bool saturate = true;
  Mode e8m0_mode = Mode::up;
};

/// Converts between any two real or boolean types as Cast does, an element at a time. Integers
/// wrap; a float beyond a 64-bit integer's range saturates, and NaN becomes 0.
void convert(DType from, const void* source, DType to, void* target, size_t count,
             Rounding rounding = {});

/// Copies elements of any type, strings included. The ranges may be identical, but not overlap.
void copy_elements(DType dtype, const void* source, void* target, size_t count);

/// The elements of a numeric tensor.
std::vector<int64_t> to_integers(const Tensor& tensor);
std::vector<double> to_reals(const Tensor& tensor);
/// The only element of a numeric tensor of any rank.
int64_t to_integer(const Tensor& tensor);
double to_real(const Tensor& tensor);

}  // namespace onnxrun
