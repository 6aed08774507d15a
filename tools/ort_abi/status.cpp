#include "status.hpp"

#include <memory>
#include <new>
#include <string>

#include "onnxrun/error.hpp"
#include "table.hpp"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace onnxrun::ort_abi {
namespace {

// Stands in for a status that there is no memory for. Its message is short enough to need none.
OrtStatus out_of_memory{ORT_FAIL, "out of memory"};

void release(OrtStatus* status) {
  if (status != &out_of_memory) delete status;
}

OrtErrorCode code_of(const Error& error) {
  switch (error.code()) {
    case ErrorCode::invalid_argument: return ORT_INVALID_ARGUMENT;
    case ErrorCode::no_such_file: return ORT_NO_SUCHFILE;
    case ErrorCode::invalid_protobuf: return ORT_INVALID_PROTOBUF;
    case ErrorCode::invalid_model: return ORT_INVALID_GRAPH;
    case ErrorCode::not_implemented: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace

void vfail(OrtErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw OrtStatus{code, fmt::vformat(format, args)};
}

OrtStatus* make_status(OrtErrorCode code, std::string_view function,
                       std::string_view message) noexcept {
  try {
    return new OrtStatus{code,
                         fmt::format("{}{}{}", function, function.empty() ? "" : ": ", message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

OrtStatus* current_status(std::string_view function) noexcept {
  try {
    throw;
  } catch (const OrtStatus& status) {
    return make_status(status.code, function, status.message);
  } catch (const Error& error) {
    return make_status(code_of(error), function, error.what());
  } catch (const std::exception& error) {
    return make_status(ORT_RUNTIME_EXCEPTION, function, error.what());
  } catch (...) {
    return make_status(ORT_FAIL, function, "a callback threw an exception");
  }
}

void throw_if_failed(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, release);
  if (status != nullptr) fail(status->code, "{}", status->message);
}

void define_status(OrtApi& api) {
  api.CreateStatus = [](OrtErrorCode code, const char* message) noexcept {
    return make_status(code, {}, message != nullptr ? message : "");
  };
  api.GetErrorCode = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->code : ORT_OK;
  };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->message.c_str() : "";
  };
  api.ReleaseStatus = release;
}

}  // namespace onnxrun::ort_abi
