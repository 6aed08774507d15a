#pragma once

// What a file of operators includes.

#include <algorithm>
#include <array>
#include <span>

#include "ops/common/axes.hpp"
#include "ops/common/dispatch.hpp"
#include "ops/common/selection.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"
#include "runtime/values/convert.hpp"
