#include "runtime/c_api/boundary.hpp"

#include <new>
#include <string>

namespace onnxrun {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";
thread_local ErrorCode last_code = ErrorCode::failed;

static_assert(static_cast<int>(ErrorCode::timed_out) == ONNXRUN_CODE_TIMED_OUT);

onnxrun_status out_of_memory() {
  last_error = "out of memory";
  last_code = ErrorCode::out_of_memory;
  return ONNXRUN_OUT_OF_MEMORY;
}

onnxrun_status remember(const char* message, ErrorCode code = ErrorCode::failed) {
  try {
    last_message = message;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
  last_error = last_message.c_str();
  last_code = code;
  return code == ErrorCode::out_of_memory ? ONNXRUN_OUT_OF_MEMORY : ONNXRUN_ERROR;
}

}  // namespace

onnxrun_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return ONNXRUN_OK;
  } catch (const Error& error) {
    return remember(error.what(), error.code());
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return remember(error.what());
  } catch (...) {
    return remember("a callback threw an exception");
  }
}

}  // namespace onnxrun

const char* onnxrun_last_error() { return onnxrun::last_error; }

onnxrun_error_code onnxrun_last_error_code() {
  return static_cast<onnxrun_error_code>(onnxrun::last_code);
}
