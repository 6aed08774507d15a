#include "runtime/c_api/boundary.hpp"

#include <new>
#include <string>

namespace onnxrun {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

onnxrun_status out_of_memory() {
  last_error = "out of memory";
  return ONNXRUN_OUT_OF_MEMORY;
}

onnxrun_status remember(const char* message) {
  try {
    last_message = message;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
  last_error = last_message.c_str();
  return ONNXRUN_ERROR;
}

}  // namespace

onnxrun_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return ONNXRUN_OK;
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
