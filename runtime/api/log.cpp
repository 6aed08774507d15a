#include <cstdio>

#include "onnxrun/model.hpp"

namespace onnxrun {

LogCallback log_to_stderr(LogLevel level) {
  return [level](LogLevel severity, std::string_view message) {
    constexpr const char* kPrefixes[] = {"debug: ", "info: ", "warning: "};
    if (severity < level) return;
    // One write, so that the lines of several threads do not mix.
    const std::string line = kPrefixes[static_cast<int>(severity)] + std::string(message) + '\n';
    std::fwrite(line.data(), 1, line.size(), stderr);
  };
}

}  // namespace onnxrun
