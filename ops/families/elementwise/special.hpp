#pragma once

// The cases of elementwise operators that do not fit a program. Each is empty for any other case.

#include "runtime/executor/context.hpp"

namespace onnxrun {

Kernel equal_strings(Prepare& op);
/// Where, on strings and complex128.
Kernel select_wide_elements(Prepare& op);
/// Sum, Mean, Min or Max of more inputs than one program reads.
Kernel fold_in_groups(Prepare& op);

}  // namespace onnxrun
