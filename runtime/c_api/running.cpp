// Models and sessions.

#include <list>
#include <tuple>

#include "onnxrun/runner.hpp"
#include "runtime/base/paths.hpp"
#include "runtime/c_api/boundary.hpp"
#include "runtime/c_api/options.hpp"

using namespace onnxrun;

struct onnxrun_model {
  explicit onnxrun_model(Model loaded) : model(std::move(loaded)) {
    for (const ValueInfo& input : model.inputs()) inputs.push_back(describe_for_c(input));
    for (const ValueInfo& output : model.outputs()) outputs.push_back(describe_for_c(output));
  }

  onnxrun_info describe_for_c(const ValueInfo& value) {
    auto& [type, shape, axis_names] = lent.emplace_back();
    type = describe(value.type);
    if (value.type.shape) {
      for (const Dimension& axis : *value.type.shape) {
        shape.push_back(std::max<int64_t>(axis.size, -1));
        axis_names.push_back(axis.name.c_str());
      }
    }
    const bool is_tensor = value.type.kind == ValueType::Kind::tensor;
    return {.name = value.name.c_str(),
            .type = type.c_str(),
            .dtype = is_tensor ? static_cast<onnxrun_dtype>(value.type.dtype) : 0,
            .rank = value.type.shape ? static_cast<int>(shape.size()) : -1,
            .shape = shape.data(),
            .has_default = value.has_default,
            .axis_names = axis_names.data()};
  }

  Model model;
  std::vector<onnxrun_info> inputs;
  std::vector<onnxrun_info> outputs;
  // What those point to; a list, so that it never moves.
  std::list<std::tuple<std::string, std::vector<int64_t>, std::vector<const char*>>> lent;
};

struct onnxrun_session {
  Runner runner;
  std::unique_ptr<std::atomic<bool>> cancelled;
  std::vector<NodeProfile> profile = {};
  std::vector<onnxrun_node_profile> lent_profile = {};
};

struct onnxrun_run_options {
  std::vector<size_t> outputs;
  std::atomic<bool> cancelled = false;
};

namespace {

void append_values(onnxrun_value* const* handles, size_t count, const char* argument,
                   std::vector<Value>& values) {
  if (count > 0) non_null(handles, argument);
  for (const onnxrun_value* handle : std::span(handles, count)) {
    if (handle != nullptr) {
      values.push_back(handle->value);
    } else {
      values.emplace_back();
    }
  }
}

}  // namespace

const char* onnxrun_version() { return version().data(); }

onnxrun_status onnxrun_model_load(const char* path, const onnxrun_options* options,
                                  onnxrun_model** model) {
  return hand_out(model, [&] {
    return Model::load(path_from_utf8(non_null(path, "path")), or_defaults(options).load);
  });
}

onnxrun_status onnxrun_model_load_memory(const void* bytes, size_t size,
                                         const onnxrun_options* options, onnxrun_model** model) {
  return hand_out(model, [&] {
    const std::span view(static_cast<const std::byte*>(non_null(bytes, "bytes")), size);
    return Model::load(view, or_defaults(options).load);
  });
}

void onnxrun_model_free(onnxrun_model* model) { delete model; }

size_t onnxrun_model_input_count(const onnxrun_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t onnxrun_model_output_count(const onnxrun_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const onnxrun_info* onnxrun_model_input(const onnxrun_model* model, size_t index) {
  return index < onnxrun_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const onnxrun_info* onnxrun_model_output(const onnxrun_model* model, size_t index) {
  return index < onnxrun_model_output_count(model) ? &model->outputs[index] : nullptr;
}

const char* onnxrun_model_property(const onnxrun_model* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : model->model.metadata().properties) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

onnxrun_status onnxrun_session_create(const onnxrun_model* model, const onnxrun_options* options,
                                      onnxrun_session** session) {
  return hand_out(session, [&] {
    auto cancelled = std::make_unique<std::atomic<bool>>(false);
    SessionOptions chosen = or_defaults(options).session;
    chosen.cancel = cancelled.get();
    return onnxrun_session{Runner(non_null(model, "model")->model, chosen), std::move(cancelled)};
  });
}

void onnxrun_session_free(onnxrun_session* session) { delete session; }

onnxrun_status onnxrun_session_run(onnxrun_session* session, onnxrun_value* const* inputs,
                                   size_t input_count, onnxrun_value** outputs,
                                   size_t output_count) {
  return onnxrun_session_run_with(session, nullptr, inputs, input_count, outputs, output_count);
}

onnxrun_status onnxrun_session_run_with(onnxrun_session* session,
                                        const onnxrun_run_options* options,
                                        onnxrun_value* const* inputs, size_t input_count,
                                        onnxrun_value** outputs, size_t output_count) {
  // Kept between runs, so that a steady run does not allocate. A run calls no code of the host's.
  thread_local std::vector<Value> thread_values;
  std::vector<Value>& values = thread_values;
  const onnxrun_status status = guarded([&] {
    Runner& runner = non_null(session, "session")->runner;
    append_values(inputs, input_count, "inputs", values);
    append_values(outputs, output_count, "outputs", values);
    const std::span<Value> results = std::span(values).subspan(input_count);
    RunOptions chosen;
    if (options != nullptr) chosen = {options->outputs, &options->cancelled};
    runner.run(std::span(values).first(input_count), results, chosen);
    for (size_t i = 0; i < output_count; ++i) {
      if (!chosen.outputs.empty() && std::ranges::count(chosen.outputs, i) == 0) continue;
      if (outputs[i] == nullptr) outputs[i] = new onnxrun_value;
      outputs[i]->value = std::move(results[i]);
    }
  });
  values.clear();
  return status;
}

void onnxrun_session_set_cancelled(onnxrun_session* session, bool cancelled) {
  if (session != nullptr) *session->cancelled = cancelled;
}

onnxrun_status onnxrun_session_reset_state(onnxrun_session* session) {
  return guarded([&] { non_null(session, "session")->runner.reset_state(); });
}

onnxrun_status onnxrun_session_profile(onnxrun_session* session, const onnxrun_node_profile** nodes,
                                       size_t* count) {
  return guarded([&] {
    non_null(session, "session")->lent_profile.clear();
    session->profile = session->runner.profile();
    for (const NodeProfile& node : session->profile) {
      session->lent_profile.push_back(
          {node.seconds, node.calls, node.name.c_str(), node.op.c_str(), node.shapes.c_str()});
    }
    *non_null(nodes, "nodes") = session->lent_profile.data();
    *non_null(count, "count") = session->lent_profile.size();
  });
}

onnxrun_status onnxrun_run_options_create(onnxrun_run_options** options) {
  return hand_out(options, [] { return std::vector<size_t>(); });
}

void onnxrun_run_options_free(onnxrun_run_options* options) { delete options; }

onnxrun_status onnxrun_run_options_select_output(onnxrun_run_options* options, size_t index) {
  return guarded([&] { non_null(options, "options")->outputs.push_back(index); });
}

void onnxrun_run_options_set_cancelled(onnxrun_run_options* options, bool cancelled) {
  if (options != nullptr) options->cancelled = cancelled;
}
