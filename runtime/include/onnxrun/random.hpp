#pragma once

#include <cstdint>

#include "onnxrun/error.hpp"

namespace onnxrun {

/// Makes the process repeatable: each random operator without a seed of its own that first runs
/// from now on derives one from this. Until it is called, such seeds come from the system.
ONNXRUN_API void set_default_seed(int64_t seed);

}  // namespace onnxrun
