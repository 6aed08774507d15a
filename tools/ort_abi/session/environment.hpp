#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <mutex>
#include <vector>

#include "onnxrun/session.hpp"
#include "session/logger.hpp"

/// A process has at most one. Sessions copy what they need of it, and so may outlive it.
struct OrtEnv {
  onnxrun::ort_abi::Logger current_logger() const {
    const std::lock_guard lock(mutex);
    return logger;
  }

  /// Null unless the environment was made with global threads.
  std::shared_ptr<onnxrun::ThreadPool> pool;
  int pool_threads = 0;

  /// Guards the members below it.
  mutable std::mutex mutex;
  onnxrun::ort_abi::Logger logger;
  std::vector<OrtAllocator*> registered_allocators;
};

namespace onnxrun::ort_abi {

inline constexpr char kCpuProvider[] = "CPUExecutionProvider";

}  // namespace onnxrun::ort_abi
