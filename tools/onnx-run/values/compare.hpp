#pragma once

#include <algorithm>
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

/// The greatest difference between two values' elements. It is infinite where they cannot be
/// subtracted: for another shape, say, or NaN in one of them.
struct Deviation {
  void include(Deviation other) {
    absolute = std::max(absolute, other.absolute);
    relative = std::max(relative, other.relative);
  }

  double absolute = 0;
  /// To the root mean square of the finite elements.
  double relative = 0;
};

Deviation deviation(const Value& got, const Value& expected);

}  // namespace onnxrun::cli
