#include <algorithm>
#include <cstring>

#include "session/options.hpp"
#include "table.hpp"
#include "utf8.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

using Options = OrtSessionOptions;
using Path = std::filesystem::path;

void add_initializer(Options& options, std::string_view name, const OrtValue& value) {
  std::vector<NamedValue>& initializers = options.load.initializers;
  require(std::ranges::count(initializers, name, &NamedValue::name) == 0, ORT_INVALID_ARGUMENT,
          "the initializer \"{}\" is given already", name);
  reachable(value, name);
  initializers.push_back({std::string(name), tensor_of(value, ORT_INVALID_ARGUMENT)});
}

void define_model_changes(OrtApi& api) {
  define<&OrtApi::AddFreeDimensionOverride>(
      api, [](Options& options, std::string denotation, int64_t size) {
        options.load.dimensions.push_back({std::move(denotation), size, true});
      });
  define<&OrtApi::AddFreeDimensionOverrideByName>(
      api, [](Options& options, std::string name, int64_t size) {
        options.load.dimensions.push_back({std::move(name), size});
      });
  define<&OrtApi::AddInitializer>(api,
                                  [](Options& options, const char* name, const OrtValue& value) {
                                    add_initializer(options, non_null(name, "the name"), value);
                                  });
  define<&OrtApi::AddExternalInitializers>(api, [](Options& options, const char* const* names,
                                                   const OrtValue* const* values, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      add_initializer(options, non_null(array_of(names, count)[i], "a name"),
                      *non_null(array_of(values, count)[i], "a value"));
    }
  });
  define<&OrtApi::AddExternalInitializersFromFilesInMemory>(
      api, [](Options& options, const ORTCHAR_T* const* names, char* const* contents,
              const size_t* lengths, size_t count) {
        for (size_t i = 0; i < count; ++i) {
          const Path name = non_null(array_of(names, count)[i], "a file's name");
          const std::span bytes =
              array_of(array_of(contents, count)[i], array_of(lengths, count)[i]);
          options.load.external_files.push_back({utf8_text(name), std::as_bytes(bytes)});
        }
      });
}

void define_execution(OrtApi& api) {
  define<&OrtApi::SetSessionGraphOptimizationLevel>(
      api, [](Options& options, GraphOptimizationLevel level) {
        const int number = level;
        require((number >= 0 && number <= ORT_ENABLE_LAYOUT) || number == ORT_ENABLE_ALL,
                ORT_INVALID_ARGUMENT, "{} is not a level of optimisation", number);
        options.load.optimize = level != ORT_DISABLE_ALL;
      });
  define<&OrtApi::SetOptimizedModelFilePath>(
      api, [](Options& options, Path path) { options.optimized_model_path = std::move(path); });
  define<&OrtApi::SetIntraOpNumThreads>(
      api, [](Options& options, int threads) { options.threads = std::max(threads, 0); });
  define<&OrtApi::DisablePerSessionThreads>(
      api, [](Options& options) { options.uses_global_threads = true; });
  define<&OrtApi::SessionOptionsSetLoadCancellationFlag>(
      api, [](Options& options, bool set) { std::atomic_ref(options.load_cancelled) = set; });
  define<&OrtApi::EnableProfiling>(
      api, [](Options& options, Path prefix) { options.profile_prefix = std::move(prefix); });
  define<&OrtApi::DisableProfiling>(api, [](Options& options) { options.profile_prefix.reset(); });

  define<&OrtApi::SetSessionExecutionMode>(api, [](Options& options, ExecutionMode mode) {
    const int number = mode;
    require(number == ORT_SEQUENTIAL || number == ORT_PARALLEL, ORT_INVALID_ARGUMENT,
            "{} is not an execution mode", number);
    options.execution_mode = mode;
  });
  define<&OrtApi::EnableMemPattern>(api, [](Options& options) { options.memory_pattern = true; });
  define<&OrtApi::DisableMemPattern>(api, [](Options& options) { options.memory_pattern = false; });
  // Nodes run one after another, in planned memory, and always give the same results.
  define_ignored<&OrtApi::SetInterOpNumThreads, &OrtApi::EnableCpuMemArena,
                 &OrtApi::DisableCpuMemArena, &OrtApi::SetDeterministicCompute>(api);
}

void define_logging(OrtApi& api) {
  define<&OrtApi::SetSessionLogId>(
      api, [](Options& options, std::string_view id) { options.logger.id = id; });
  define<&OrtApi::SetSessionLogSeverityLevel>(
      api, [](Options& options, int level) { options.logger.level = level; });
  define<&OrtApi::SetUserLoggingFunction>(
      api, [](Options& options, OrtLoggingFunction function, void* parameter) {
        options.logger.function = function;
        options.logger.parameter = parameter;
      });
  define_ignored<&OrtApi::SetSessionLogVerbosityLevel>(api);
}

void define_entries(OrtApi& api) {
  define<&OrtApi::AddSessionConfigEntry>(
      api, [](Options& options, const char* key, const char* value) {
        set_entry(options.entries, non_null(key, "the key"), non_null(value, "the value"));
      });
  define<&OrtApi::HasSessionConfigEntry>(
      api, [](const Options& options, std::string_view key, int& out) {
        out = options.entries.contains(key);
      });
  define<&OrtApi::GetSessionConfigEntry>(api, [](const Options& options, std::string_view key,
                                                 char* buffer, size_t& size) {
    const char* value = find_entry(options.entries, key);
    require(value != nullptr, ORT_INVALID_ARGUMENT, "there is no entry \"{}\"", key);
    const size_t room = std::exchange(size, std::strlen(value) + 1);
    if (buffer == nullptr) return;
    require(room >= size, ORT_INVALID_ARGUMENT, "{} bytes do not fit a buffer of {}", size, room);
    std::copy_n(value, size, buffer);
  });
  define<&OrtApi::GetSessionOptionsConfigEntries>(
      api, [](const Options& options, OrtKeyValuePairs*& out) {
        out = new OrtKeyValuePairs(options.entries);
      });
}

template <class Out, class Member>
OrtStatus* get(std::string_view function, const Options* options, Member member, Out* out) {
  if (options == nullptr || out == nullptr) {
    return make_status(ORT_INVALID_ARGUMENT, function, "an argument is NULL");
  }
  *out = options->*member;
  return nullptr;
}

}  // namespace

OrtStatus* get_mem_pattern_enabled(const Options* options, int* out) noexcept {
  return get("GetMemPatternEnabled", options, &Options::memory_pattern, out);
}

OrtStatus* get_session_execution_mode(const Options* options, ExecutionMode* out) noexcept {
  return get("GetSessionExecutionMode", options, &Options::execution_mode, out);
}

void define_session_options(OrtApi& api) {
  define<&OrtApi::CreateSessionOptions>(api, [](Options*& out) { out = new Options; });
  define<&OrtApi::CloneSessionOptions>(
      api, [](const Options& options, Options*& out) { out = new Options(options); });
  api.ReleaseSessionOptions = destroy;
  define_model_changes(api);
  define_execution(api);
  define_logging(api);
  define_entries(api);
}

}  // namespace onnxrun::ort_abi
