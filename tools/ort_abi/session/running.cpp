// Run and RunAsync.

#include <optional>
#include <vector>

#include "session/options.hpp"
#include "session/session.hpp"
#include "table.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

size_t position_of(std::optional<size_t> found, const char* role, const char* name) {
  require(found.has_value(), ORT_INVALID_ARGUMENT, "the model has no {} named \"{}\"", role, name);
  return *found;
}

// A tensor that does not own its elements is one that a run writes to but never replaces.
Value borrowed(const Tensor& tensor) {
  return Tensor::view(tensor.dtype(), tensor.shape(), tensor.bytes());
}

std::vector<Value> ordered_inputs(const Model& model, const RunRequest& request) {
  std::vector<Value> inputs(model.inputs().size());
  const std::span given = array_of(request.inputs, request.input_names.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const char* name = non_null(request.input_names[i], "an input's name");
    require(given[i] != nullptr, ORT_INVALID_ARGUMENT, "the input \"{}\" is NULL", name);
    Value& input = inputs[position_of(model.input_position(name), "input", name)];
    input = reachable(*given[i], name);
    unpack(input);
  }
  // The runtime would find this too, but ONNX Runtime has another code for it.
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (inputs[position].has_value()) continue;
    const ValueInfo& info = model.inputs()[position];
    require(info.has_default || info.type.kind == ValueType::Kind::optional, ORT_FAIL,
            "the input \"{}\" is missing", info.name);
  }
  return inputs;
}

// Where the runtime is to write a result, if it can do so straight into the caller's tensor.
Value destination_for(const OrtValue& output) {
  if (!output.value.is_tensor() || is_packed(output.value.dtype())) return {};
  return output.replaceable ? output.value : borrowed(output.value.tensor());
}

void store(const Value& result, OrtValue& output) {
  if (output.value.is_tensor() && result.is_tensor() && !output.replaceable) {
    copy_tensor(result.tensor(), output.value.tensor());
  } else {
    output.value = result;
  }
}

RunRequest request_of(const OrtRunOptions* options, const char* const* input_names,
                      const OrtValue* const* inputs, size_t input_count,
                      const char* const* output_names, size_t output_count, OrtValue** outputs) {
  return {options, array_of(input_names, input_count), inputs, array_of(output_names, output_count),
          outputs};
}

// The caller keeps the arrays and the options alive until the callback.
void run_async(OrtSession& session, const RunRequest& request, RunAsyncCallbackFn callback,
               void* user_data) {
  non_null(callback, "the callback");
  require(session.may_run_async, ORT_INVALID_ARGUMENT,
          "the session's options allow no thread besides the caller's");
  session.async_runs.add([=, &session] {
    OrtStatus* status = nullptr;
    try {
      run(session, request);
    } catch (...) {
      status = current_status("RunAsync");
    }
    callback(user_data, request.outputs, status == nullptr ? request.output_names.size() : 0,
             status);
  });
}

}  // namespace

void run(OrtSession& session, const RunRequest& request) {
  const Model& model = session.model();
  const std::vector<Value> inputs = ordered_inputs(model, request);
  const std::span outputs = array_of(request.outputs, request.output_names.size());
  require(!outputs.empty(), ORT_INVALID_ARGUMENT, "no output is asked for");

  std::vector<size_t> positions(outputs.size());
  std::vector<Value> results(model.outputs().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const char* name = non_null(request.output_names[i], "an output's name");
    positions[i] = position_of(model.output_position(name), "output", name);
    if (outputs[i] == nullptr) continue;
    reachable(*outputs[i], name);
    results[positions[i]] = destination_for(*outputs[i]);
  }

  const std::atomic<bool>* cancel = request.options ? &request.options->terminate : nullptr;
  const auto start = session.profiler ? Trace::Clock::now() : Trace::Clock::time_point();
  session.runner.run(inputs, results, {.outputs = positions, .cancel = cancel});
  if (session.profiler) session.profiler->trace.add_session_event("model_run", start);

  for (Value& result : results) pack(result);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    Value& result = results[positions[i]];
    store(result, *outputs[i]);
    // In case its name comes twice, the result is to keep those elements alive.
    if (!outputs[i]->replaceable) result = outputs[i]->value;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) outputs[i] = new OrtValue{results[positions[i]]};
  }
}

void define_running(OrtApi& api) {
  define<&OrtApi::Run>(api, [](OrtSession& session, const OrtRunOptions* options,
                               const char* const* input_names, const OrtValue* const* inputs,
                               size_t input_count, const char* const* output_names,
                               size_t output_count, OrtValue** outputs) {
    run(session,
        request_of(options, input_names, inputs, input_count, output_names, output_count, outputs));
  });
  define<&OrtApi::RunAsync>(api, [](OrtSession& session, const OrtRunOptions* options,
                                    const char* const* input_names, const OrtValue* const* inputs,
                                    size_t input_count, const char* const* output_names,
                                    size_t output_count, OrtValue** outputs,
                                    RunAsyncCallbackFn callback, void* user_data) {
    run_async(
        session,
        request_of(options, input_names, inputs, input_count, output_names, output_count, outputs),
        callback, user_data);
  });
}

}  // namespace onnxrun::ort_abi
