#pragma once

#include "onnxrun/onnxrun.h"
#include "onnxrun/session.hpp"

struct onnxrun_options {
  onnxrun::LoadOptions load;
  onnxrun::SessionOptions session;
};

namespace onnxrun {

/// The defaults stand for NULL.
const onnxrun_options& or_defaults(const onnxrun_options* options);

}  // namespace onnxrun
