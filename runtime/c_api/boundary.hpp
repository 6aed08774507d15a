#pragma once

#include "onnxrun/onnxrun.h"
#include "onnxrun/value.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/function_ref.hpp"

struct onnxrun_value {
  onnxrun::Value value;
};

namespace onnxrun {

/// Does `work`, and turns whatever it throws into a status and this thread's last error.
onnxrun_status guarded(FunctionRef<void()> work) noexcept;

template <class T>
T* non_null(T* pointer, const char* argument) {
  require(pointer != nullptr, ErrorCode::invalid_argument, "{} is NULL", argument);
  return pointer;
}

/// Gives the caller a new handle that holds what `make` returns, or NULL on failure.
template <class Handle, class Make>
onnxrun_status hand_out(Handle** result, Make make) {
  return guarded([&] {
    *non_null(result, "the place for the result") = nullptr;
    *result = new Handle{make()};
  });
}

}  // namespace onnxrun
