#pragma once

#include <onnxruntime_c_api.h>

#include <cstdio>
#include <string>

namespace onnxrun::ort_abi {

struct Logger {
  void log(OrtLoggingLevel severity, const std::string& message) const {
    if (severity < level) return;
    if (function != nullptr) {
      function(parameter, severity, "onnxrun", id.c_str(), "", message.c_str());
    } else {
      std::fprintf(stderr, "[%c:onnxrun:%s] %s\n", "VIWEF"[severity], id.c_str(), message.c_str());
    }
  }

  int level = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  /// Null for standard error.
  OrtLoggingFunction function = nullptr;
  void* parameter = nullptr;
};

}  // namespace onnxrun::ort_abi
