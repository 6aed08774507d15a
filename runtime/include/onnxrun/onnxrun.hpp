#pragma once

// The whole C++ interface.

#include "onnxrun/model.hpp"
#include "onnxrun/outline.hpp"
#include "onnxrun/runner.hpp"
#include "onnxrun/session.hpp"
#include "onnxrun/tensor.hpp"
#include "onnxrun/value.hpp"
