#pragma once

#include <string>

#include "onnxrun/value.hpp"

namespace onnxrun::cli {

/// Floats agree if |got - expected| <= absolute + relative * |expected|, or if both are NaN.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// How `got` differs from `expected`, with the worst element; empty if they agree. Types, shapes,
/// integers and strings must be the same exactly.
std::string difference(const Value& got, const Value& expected, Tolerance tolerance);

}  // namespace onnxrun::cli
