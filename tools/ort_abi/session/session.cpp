// Making and releasing sessions.

#include "session/session.hpp"

#include <algorithm>
#include <fstream>
#include <random>

#include "onnxrun/extras.hpp"
#include "onnxrun/outline.hpp"
#include "session/environment.hpp"
#include "session/options.hpp"
#include "table.hpp"
#include "utf8.hpp"
#include "values/value.hpp"

// onnxrun packs a model's weights as it loads them, and has no such container to share them by.
struct OrtPrepackedWeightsContainer {};

namespace onnxrun::ort_abi {
namespace {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;
using Options = const OrtSessionOptions*;

constexpr std::string_view kExternalDataKey =
    "session.model_external_initializers_file_folder_path";

Logger logger_for(const OrtEnv& environment, const OrtSessionOptions& options) {
  const Logger inherited = environment.current_logger();
  Logger logger = options.logger;
  if (logger.level < 0) logger.level = inherited.level;
  if (logger.id.empty()) logger.id = inherited.id;
  if (logger.function == nullptr) {
    logger.function = inherited.function;
    logger.parameter = inherited.parameter;
  }
  return logger;
}

LoadOptions load_options(const OrtSessionOptions& options, const Logger& logger) {
  LoadOptions load = options.load;
  load.custom_operators = extra_operators();
  if (const char* folder = find_entry(options.entries, kExternalDataKey)) {
    load.external_data_folder = utf8_path(folder);
  }
  for (auto& [name, value] : load.initializers) {
    // A view is copied, so the model does not come to depend on the caller's allocator.
    value = Tensor::view(value.dtype(), value.shape(), value.tensor().bytes());
    unpack(value);
  }
  // The three levels are ONNX Runtime's first three.
  load.log = [logger](LogLevel level, std::string_view message) {
    logger.log(static_cast<OrtLoggingLevel>(level), std::string(message));
  };
  return load;
}

bool lacks_standard_operator(const GraphOutline& graph) {
  return std::ranges::any_of(graph.nodes, [](const NodeOutline& node) {
    return (!node.supported && node.op.find(':') == std::string::npos) ||
           std::ranges::any_of(node.bodies, lacks_standard_operator, &BodyOutline::graph);
  });
}

bool is_absent(const Path& source) { return !std::ifstream(source); }
bool is_absent(Bytes) { return false; }

// ONNX Runtime sorts two kinds of failure otherwise than we do.
template <class Source>
Model load_model(const Source& source, LoadOptions options) {
  try {
    return Model::load(source, options);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::not_implemented) {
      options.optimize = false;
      const bool is_invalid = lacks_standard_operator(ModelOutline::read(source, options).graph);
      fail(is_invalid ? ORT_INVALID_GRAPH : ORT_FAIL, "{}", error.what());
    }
    const bool lacks_external_data = error.code() == ErrorCode::no_such_file && !is_absent(source);
    require(!lacks_external_data, ORT_FAIL, "{}", error.what());
    throw;
  }
}

void write_model(std::ostream& file, const Path& source) {
  file << std::ifstream(source, std::ios::binary).rdbuf();
}

void write_model(std::ostream& file, Bytes source) {
  file.write(reinterpret_cast<const char*>(source.data()), std::ssize(source));
}

// An optimised graph exists only in memory. Programs load this file next time, so it must be there.
template <class Source>
void save_in_place_of_optimized(const Source& source, const Path& path, const Logger& logger) {
  const Path partial = Path(path) += fmt::format(".{:x}", std::random_device()());
  std::ofstream file(partial, std::ios::binary);
  write_model(file, source);
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(partial, path, error);
  if (!file || error) {
    std::filesystem::remove(partial, error);
    fail(ORT_FAIL, "cannot write {}", utf8_text(path));
  }
  logger.log(ORT_LOGGING_LEVEL_WARNING,
             utf8_text(path) + " holds the model as it was, since onnxrun optimises at each load");
}

template <class Source>
OrtSession* create_session(const OrtEnv& environment, const Source& source, Options given) {
  const OrtSessionOptions defaults;
  const OrtSessionOptions& options = given != nullptr ? *given : defaults;
  const auto check_cancellation = [&] {
    require(!std::atomic_ref(options.load_cancelled), ORT_MODEL_LOAD_CANCELED,
            "the load was cancelled");
  };
  require(!options.uses_global_threads || environment.pool, ORT_FAIL,
          "without threads of its own, a session needs an environment with global ones");
  const Logger logger = logger_for(environment, options);
  auto profiler =
      options.profile_prefix ? std::make_unique<Profiler>(*options.profile_prefix) : nullptr;

  check_cancellation();
  const auto start = Trace::Clock::now();
  const Model model = load_model(source, load_options(options, logger));
  if (profiler) profiler->trace.add_session_event("session_initialization", start);
  check_cancellation();
  if (!options.optimized_model_path.empty()) {
    save_in_place_of_optimized(source, options.optimized_model_path, logger);
  }

  const SessionOptions running{
      .threads = options.uses_global_threads ? environment.pool_threads : options.threads,
      .profile = profiler != nullptr,
      .observer = profiler ? profiler->trace.observer() : nullptr,
      .pool = options.uses_global_threads ? environment.pool : nullptr};
  return new OrtSession{std::move(profiler), Runner(model, running), running.threads != 1};
}

void create_from_file(const OrtEnv& environment, const ORTCHAR_T* path, Options options,
                      OrtSession*& out) {
  out = nullptr;
  out = create_session(environment, Path(non_null(path, "the path")), options);
}

void create_from_bytes(const OrtEnv& environment, const void* data, size_t size, Options options,
                       OrtSession*& out) {
  out = nullptr;
  require(size > 0, ORT_INVALID_ARGUMENT, "the model has no bytes");
  out = create_session(environment, array_of(static_cast<const std::byte*>(data), size), options);
}

void define_creation(OrtApi& api) {
  using Container = OrtPrepackedWeightsContainer;
  define<&OrtApi::CreateSession>(
      api, [](const OrtEnv& environment, const ORTCHAR_T* path, Options options, OrtSession*& out) {
        create_from_file(environment, path, options, out);
      });
  define<&OrtApi::CreateSessionWithPrepackedWeightsContainer>(
      api, [](const OrtEnv& environment, const ORTCHAR_T* path, Options options, Container*,
              OrtSession*& out) { create_from_file(environment, path, options, out); });
  define<&OrtApi::CreateSessionFromArray>(
      api, [](const OrtEnv& environment, const void* data, size_t size, Options options,
              OrtSession*& out) { create_from_bytes(environment, data, size, options, out); });
  define<&OrtApi::CreateSessionFromArrayWithPrepackedWeightsContainer>(
      api, [](const OrtEnv& environment, const void* data, size_t size, Options options, Container*,
              OrtSession*& out) { create_from_bytes(environment, data, size, options, out); });
  define<&OrtApi::CreatePrepackedWeightsContainer>(api,
                                                   [](Container*& out) { out = new Container; });
  api.ReleasePrepackedWeightsContainer = destroy;
}

}  // namespace

void define_session(OrtApi& api) {
  define_creation(api);
  define<&OrtApi::ReleaseSession>(api, [](OrtSession& session) {
    // Most programs never end the profile themselves. Runs that are queued still add to it.
    const std::unique_ptr<OrtSession> owned(&session);
    session.async_runs.finish();
    if (session.profiler) session.profiler->end();
  });

  define<&OrtApi::CreateAllocator>(
      api, [](const OrtSession&, const OrtMemoryInfo& memory, OrtAllocator*& out) {
        require(memory.device == OrtMemoryInfoDeviceType_CPU, ORT_INVALID_ARGUMENT,
                "onnxrun has no allocator for the memory \"{}\"", memory.name);
        out = &cpu_allocator();
      });
  api.ReleaseAllocator = keep;

  define<&OrtApi::SessionEndProfiling>(
      api, [](OrtSession& session, OrtAllocator& allocator, char*& out) {
        out = copy_text(session.profiler ? utf8_text(session.profiler->end()) : "", allocator);
      });
  define<&OrtApi::SessionGetProfilingStartTimeNs>(
      api, [](const OrtSession& session, uint64_t& out) {
        out = session.profiler ? session.profiler->trace.start_time_ns() : 0;
      });
}

}  // namespace onnxrun::ort_abi
