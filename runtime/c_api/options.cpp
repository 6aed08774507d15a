#include "runtime/c_api/options.hpp"

#include "runtime/base/fork.hpp"
#include "runtime/base/paths.hpp"
#include "runtime/c_api/boundary.hpp"

using namespace onnxrun;

const onnxrun_options& onnxrun::or_defaults(const onnxrun_options* options) {
  return options != nullptr ? *options : computed_once([] { return onnxrun_options(); });
}

onnxrun_status onnxrun_options_create(onnxrun_options** options) {
  return hand_out(options, [] { return LoadOptions(); });
}

onnxrun_status onnxrun_options_copy(const onnxrun_options* options, onnxrun_options** copy) {
  return hand_out(copy, [&] { return or_defaults(options); });
}

void onnxrun_options_free(onnxrun_options* options) { delete options; }

void onnxrun_options_set_optimize(onnxrun_options* options, bool optimize) {
  if (options != nullptr) options->load.optimize = optimize;
}

onnxrun_status onnxrun_options_add_output(onnxrun_options* options, const char* name) {
  return guarded(
      [&] { non_null(options, "options")->load.outputs.emplace_back(non_null(name, "name")); });
}

onnxrun_status onnxrun_options_set_external_data_folder(onnxrun_options* options,
                                                        const char* path) {
  return guarded([&] {
    non_null(options, "options")->load.external_data_folder =
        path_from_utf8(non_null(path, "path"));
  });
}

onnxrun_status onnxrun_options_set_cache(onnxrun_options* options, const char* path) {
  return guarded(
      [&] { non_null(options, "options")->load.cache = path_from_utf8(non_null(path, "path")); });
}

onnxrun_status onnxrun_options_set_precision(onnxrun_options* options, const char* name) {
  return guarded([&] {
    non_null(options, "options")->load.precision = precision_named(non_null(name, "name"));
  });
}

onnxrun_status onnxrun_options_add_external_file(onnxrun_options* options, const char* location,
                                                 const void* bytes, size_t size) {
  return guarded([&] {
    const std::span view(static_cast<const std::byte*>(non_null(bytes, "bytes")), size);
    non_null(options, "options")
        ->load.external_files.push_back({non_null(location, "location"), view});
  });
}

onnxrun_status onnxrun_options_set_external_reader(onnxrun_options* options,
                                                   onnxrun_external_reader reader, void* context) {
  return guarded([&] {
    ExternalReader& read = non_null(options, "options")->load.external_reader;
    read = nullptr;
    if (reader == nullptr) return;
    read = [=](const std::string& location, uint64_t offset, std::span<std::byte> target) {
      const char* problem = reader(context, location.c_str(), offset, target.data(), target.size());
      if (problem != nullptr) fail("cannot read its external data \"{}\": {}", location, problem);
    };
  });
}

onnxrun_status onnxrun_options_add_initializer(onnxrun_options* options, const char* name,
                                               const onnxrun_value* tensor) {
  return guarded([&] {
    NamedValue copy{non_null(name, "name"), non_null(tensor, "tensor")->value.clone()};
    non_null(options, "options")->load.initializers.push_back(std::move(copy));
  });
}

onnxrun_status onnxrun_options_add_dimension(onnxrun_options* options, const char* name,
                                             int64_t size) {
  return guarded([&] {
    non_null(options, "options")->load.dimensions.push_back({non_null(name, "name"), size});
  });
}

onnxrun_status onnxrun_options_set_log(onnxrun_options* options, onnxrun_log_callback callback,
                                       void* context) {
  return guarded([&] {
    LogCallback& log = non_null(options, "options")->load.log;
    log = nullptr;
    if (callback == nullptr) return;
    log = [callback, context](LogLevel level, std::string_view message) {
      callback(context, static_cast<onnxrun_log_level>(level), std::string(message).c_str());
    };
  });
}

void onnxrun_options_set_max_memory(onnxrun_options* options, size_t bytes) {
  if (options != nullptr) options->load.max_memory = options->session.max_memory = bytes;
}

void onnxrun_options_set_timeout(onnxrun_options* options, double seconds) {
  if (options != nullptr) options->session.timeout = std::chrono::duration<double>(seconds);
}

void onnxrun_options_set_profile(onnxrun_options* options, bool profile) {
  if (options != nullptr) options->session.profile = profile;
}

void onnxrun_options_set_threads(onnxrun_options* options, int threads) {
  if (options == nullptr) return;
  options->session.threads = threads;
  options->session.pool = nullptr;
}

onnxrun_status onnxrun_options_share_threads(onnxrun_options* options, int threads) {
  return guarded([&] { non_null(options, "options")->session.pool = make_thread_pool(threads); });
}

onnxrun_status onnxrun_options_add_state(onnxrun_options* options, const char* output,
                                         const char* input) {
  return guarded([&] {
    non_null(options, "options")
        ->session.state.push_back({non_null(output, "output"), non_null(input, "input")});
  });
}
