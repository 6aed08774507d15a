#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#if !defined(_WIN32)
#define ONNXRUN_API __attribute__((visibility("default")))
#elif defined(ONNXRUN_EXPORTING)
#define ONNXRUN_API __declspec(dllexport)
#else
#define ONNXRUN_API
#endif

namespace onnxrun {

/// The kind of a failure, for programs that treat some apart.
enum class ErrorCode : uint8_t {
  /// None of the others, such as a node that cannot compute on what reached it.
  failed,
  /// An input, an output's name or buffer, or an option does not suit the model.
  invalid_argument,
  /// A file cannot be opened.
  no_such_file,
  /// The bytes are no ONNX model.
  invalid_protobuf,
  /// The model parses, but breaks a rule of ONNX.
  invalid_model,
  /// The model needs an operator or an opset that this build lacks.
  not_implemented,
  /// The system refused memory, or `max_memory` did.
  out_of_memory,
  cancelled,
  timed_out,
};

/// What every failure throws. The message names the file, node or input at fault.
class ONNXRUN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(ErrorCode code, const std::string& message) : runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }
  /// The code, or `fallback` in place of ErrorCode::failed, which says nothing.
  ErrorCode code_or(ErrorCode fallback) const {
    return code_ == ErrorCode::failed ? fallback : code_;
  }

 private:
  ErrorCode code_ = ErrorCode::failed;
};

}  // namespace onnxrun
