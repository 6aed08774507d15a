#include "runtime/base/fail.hpp"

namespace onnxrun {

void throw_error(const char* pattern, fmt::format_args arguments) {
  throw Error(fmt::vformat(pattern, arguments));
}

}  // namespace onnxrun
