#pragma once

#include <cmath>

#include "runtime/executor/context.hpp"

namespace onnxrun {

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// The "mode" attribute, in any version's spelling.
Interpolation interpolation_of(const Attributes& attributes);

/// Keys' cubic convolution kernel, at distances up to 1 and from 1 to 2.
template <class T>
T cubic_near(T x, T a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}
template <class T>
T cubic_far(T x, T a) {
  return (((x - 5) * x + 8) * x - 4) * a;
}

/// The kernel for an interpolating node whose first input is neither float32 nor float64. Integers
/// are computed as floats, saturated, and then rounded or truncated. Needs Clip and Round.
Kernel interpolate_as_floats(Prepare& op, bool round);

}  // namespace onnxrun
