#pragma once

#include <atomic>
#include <filesystem>
#include <string>

#include "trace.hpp"

namespace onnxrun::ort_abi {

/// A session's timeline, and the file that it ends in.
class Profiler {
 public:
  explicit Profiler(std::filesystem::path prefix) : path_(std::move(prefix)) {
    path_ += '_' + std::to_string(trace.start_time_ns()) + ".json";
  }

  /// Writes the file and returns its name, the first time. Later calls return an empty name.
  std::filesystem::path end() {
    if (ended_.exchange(true)) return {};
    trace.write(path_);
    return path_;
  }

  Trace trace;

 private:
  std::filesystem::path path_;
  std::atomic<bool> ended_ = false;
};

}  // namespace onnxrun::ort_abi
