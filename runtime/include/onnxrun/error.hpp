#pragma once

#include <stdexcept>

#define ONNXRUN_API __attribute__((visibility("default")))

namespace onnxrun {

/// What every failure throws. The message names the file, node or input at fault.
class ONNXRUN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace onnxrun
