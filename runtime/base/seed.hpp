#pragma once

#include <cstdint>

namespace onnxrun {

/// A seed for an operator that the model gives none: another at each call. See set_default_seed.
uint64_t fresh_seed();

}  // namespace onnxrun
