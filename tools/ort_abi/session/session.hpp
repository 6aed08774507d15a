#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <span>

#include "onnxrun/runner.hpp"
#include "session/job_queue.hpp"
#include "session/profiler.hpp"

struct OrtSession {
  const onnxrun::Model& model() const { return runner.model(); }

  /// Null unless the options asked for it.
  std::unique_ptr<onnxrun::ort_abi::Profiler> profiler;
  onnxrun::Runner runner;
  /// False if the options allow no thread besides the caller's.
  bool may_run_async = true;
  onnxrun::ort_abi::JobQueue async_runs;
};

namespace onnxrun::ort_abi {

/// The arguments of a run. Each array of values is as long as its array of names.
struct RunRequest {
  const OrtRunOptions* options;
  std::span<const char* const> input_names;
  const OrtValue* const* inputs;
  std::span<const char* const> output_names;
  /// A null entry receives a new value, once the run has succeeded. Any other is written to.
  OrtValue** outputs;
};

void run(OrtSession& session, const RunRequest& request);

}  // namespace onnxrun::ort_abi
