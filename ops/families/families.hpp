#pragma once

#include <span>

#include "runtime/graph/op_row.hpp"

namespace onnxrun {

/// Each file of operators defines one function that returns its rows. families.def lists them.
#define ONNXRUN_FAMILY(name) std::span<const OpRow> name();
#include "ops/families/families.def"
#undef ONNXRUN_FAMILY

}  // namespace onnxrun
