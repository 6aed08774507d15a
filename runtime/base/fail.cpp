#include "runtime/base/fail.hpp"

namespace onnxrun {

void throw_error(const char* pattern, fmt::format_args arguments) {
  throw_error(ErrorCode::failed, pattern, arguments);
}

void throw_error(ErrorCode code, const char* pattern, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(pattern, arguments));
}

}  // namespace onnxrun
