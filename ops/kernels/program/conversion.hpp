#pragma once

#include <array>

#include "onnxrun/dtype.hpp"
#include "ops/kernels/program/program.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {

/// An instruction that converts to the type `to`.
struct Conversion {
  Lanes lanes = nullptr;
  DType to = DType::undefined;
  std::array<uint8_t, 4> options{};
};

/// The steps from one type to another, up to the first without lanes. They give what convert()
/// gives, with vector instructions for the common types.
std::array<Conversion, 3> plan_conversion(DType from, DType to, Rounding rounding);

/// convert() by those steps.
void cast_elements(DType from, const void* source, DType to, void* target, size_t count,
                   Rounding rounding = {});

}  // namespace onnxrun
