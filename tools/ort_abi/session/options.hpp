#pragma once

#include <onnxruntime_c_api.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "key_value_pairs.hpp"
#include "onnxrun/model.hpp"
#include "session/logger.hpp"

struct OrtSessionOptions {
  /// The tensors of its `initializers` are as they were in their OrtValues.
  onnxrun::LoadOptions load;
  /// 0 means one for each CPU.
  int threads = 0;
  bool uses_global_threads = false;
  /// Present if runs are to be profiled.
  std::optional<std::filesystem::path> profile_prefix;
  std::filesystem::path optimized_model_path;
  /// What is left empty here, or a negative level, is taken from the environment.
  onnxrun::ort_abi::Logger logger{.level = -1};
  onnxrun::ort_abi::Entries entries;
  /// Another thread may set it during a load, so it is read and written through an atomic_ref.
  mutable bool load_cancelled = false;

  // These only answer their getters.
  bool memory_pattern = true;
  ExecutionMode execution_mode = ORT_SEQUENTIAL;
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;

  // These only answer their getters.
  int log_verbosity = 0;
  int log_severity = -1;
  std::string tag;
  onnxrun::ort_abi::Entries entries;
};

namespace onnxrun::ort_abi {

// For two slots that the header may not have.
OrtStatus* ORT_API_CALL get_mem_pattern_enabled(const OrtSessionOptions* options,
                                                int* out) noexcept;
OrtStatus* ORT_API_CALL get_session_execution_mode(const OrtSessionOptions* options,
                                                   ExecutionMode* out) noexcept;

}  // namespace onnxrun::ort_abi
