// The environment, with its threads and its register of allocators.

#include "session/environment.hpp"

#include <algorithm>

#include "table.hpp"
#include "values/memory.hpp"

struct OrtThreadingOptions {
  int threads = 0;
};

// Each Session plans its own memory, so an arena's settings have nothing to act on.
struct OrtArenaCfg {};

namespace onnxrun::ort_abi {
namespace {

// Whoever asks while there is an environment gets that one, whatever their arguments.
class SharedEnvironment {
 public:
  OrtEnv* acquire(Logger logger, const OrtThreadingOptions* threading = nullptr) {
    const std::lock_guard lock(mutex_);
    if (holders_ == 0) {
      const int threads = threading != nullptr ? std::max(threading->threads, 0) : 0;
      environment_ = new OrtEnv{.pool = threading != nullptr ? make_thread_pool(threads) : nullptr,
                                .pool_threads = threads,
                                .logger = std::move(logger)};
    }
    ++holders_;
    return environment_;
  }

  void release(const OrtEnv& environment) {
    const std::lock_guard lock(mutex_);
    if (&environment == environment_ && --holders_ == 0)
      delete std::exchange(environment_, nullptr);
  }

 private:
  std::mutex mutex_;
  // Not a smart pointer, since programs release the environment from their static destructors.
  OrtEnv* environment_ = nullptr;
  size_t holders_ = 0;
};
constinit SharedEnvironment shared;

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

void define_creation(OrtApi& api) {
  using Threading = const OrtThreadingOptions&;
  define<&OrtApi::CreateEnv>(api, [](OrtLoggingLevel level, const char* id, OrtEnv*& out) {
    out = shared.acquire({level, text_or_empty(id)});
  });
  define<&OrtApi::CreateEnvWithCustomLogger>(
      api, [](OrtLoggingFunction log, void* parameter, OrtLoggingLevel level, const char* id,
              OrtEnv*& out) {
        out = shared.acquire({level, text_or_empty(id), log, parameter});
      });
  define<&OrtApi::CreateEnvWithGlobalThreadPools>(
      api, [](OrtLoggingLevel level, const char* id, Threading threading, OrtEnv*& out) {
        out = shared.acquire({level, text_or_empty(id)}, &threading);
      });
  define<&OrtApi::CreateEnvWithCustomLoggerAndGlobalThreadPools>(
      api, [](OrtLoggingFunction log, void* parameter, OrtLoggingLevel level, const char* id,
              Threading threading, OrtEnv*& out) {
        out = shared.acquire({level, text_or_empty(id), log, parameter}, &threading);
      });
  define<&OrtApi::CreateEnvWithOptions>(api, [](const OrtEnvCreationOptions& given, OrtEnv*& out) {
    const int level = given.logging_severity_level;
    require(level >= ORT_LOGGING_LEVEL_VERBOSE && level <= ORT_LOGGING_LEVEL_FATAL,
            ORT_INVALID_ARGUMENT, "{} is not a logging level", level);
    out = shared.acquire({level, non_null(given.log_id, "log_id"), given.custom_logging_function,
                          given.custom_logging_param},
                         given.threading_options);
  });
  define<&OrtApi::ReleaseEnv>(api, [](OrtEnv& environment) { shared.release(environment); });

  define<&OrtApi::UpdateEnvWithCustomLogLevel>(api, [](OrtEnv& environment, OrtLoggingLevel level) {
    const std::lock_guard lock(environment.mutex);
    environment.logger.level = level;
  });
  // onnxrun reports to nobody.
  const auto no_telemetry = [](const OrtEnv*, auto...) noexcept -> OrtStatus* { return nullptr; };
  api.EnableTelemetryEvents = no_telemetry;
  api.DisableTelemetryEvents = no_telemetry;
  api.SetLanguageProjection = no_telemetry;
}

void define_threading(OrtApi& api) {
  define<&OrtApi::CreateThreadingOptions>(
      api, [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions; });
  api.ReleaseThreadingOptions = destroy;
  define<&OrtApi::SetGlobalIntraOpNumThreads>(
      api, [](OrtThreadingOptions& options, int threads) { options.threads = threads; });
  define_ignored<&OrtApi::SetGlobalInterOpNumThreads, &OrtApi::SetGlobalSpinControl,
                 &OrtApi::SetGlobalDenormalAsZero, &OrtApi::SetGlobalIntraOpThreadAffinity>(api);
}

// There is one allocator for each device, whatever its name and kind.
auto find_allocator(OrtEnv& environment, const OrtMemoryInfo& memory) {
  return std::ranges::find_if(environment.registered_allocators, [&](OrtAllocator* allocator) {
    const OrtMemoryInfo& its = info_of(*allocator);
    return its.device == memory.device && its.device_id == memory.device_id &&
           its.device_memory == memory.device_memory && its.memory == memory.memory;
  });
}

void register_allocator(OrtEnv& environment, OrtAllocator& allocator) {
  const std::lock_guard lock(environment.mutex);
  const auto found = find_allocator(environment, info_of(allocator));
  if (found == environment.registered_allocators.end()) {
    environment.registered_allocators.push_back(&allocator);
  } else {
    *found = &allocator;
  }
}

void register_cpu_allocator(OrtEnv& environment, const OrtMemoryInfo& memory) {
  require(memory.device == OrtMemoryInfoDeviceType_CPU, ORT_INVALID_ARGUMENT,
          "onnxrun has no allocator for the memory \"{}\"", memory.name);
  register_allocator(environment, cpu_allocator());
}

void define_shared_allocators(OrtApi& api) {
  define<&OrtApi::CreateArenaCfg>(
      api, [](size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  define<&OrtApi::CreateArenaCfgV2>(api, [](const char* const*, const size_t*, size_t,
                                            OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  api.ReleaseArenaCfg = destroy;

  define<&OrtApi::RegisterAllocator>(api, [](OrtEnv& environment, OrtAllocator& allocator) {
    require(info_of(allocator).allocator != OrtArenaAllocator, ORT_INVALID_ARGUMENT,
            "a program's own allocator must be an OrtDeviceAllocator");
    register_allocator(environment, allocator);
  });
  define<&OrtApi::CreateAndRegisterAllocator>(
      api, [](OrtEnv& environment, const OrtMemoryInfo& memory, const OrtArenaCfg*) {
        register_cpu_allocator(environment, memory);
      });
  define<&OrtApi::CreateAndRegisterAllocatorV2>(
      api, [](OrtEnv& environment, std::string_view provider, const OrtMemoryInfo& memory,
              const OrtArenaCfg*, const char* const*, const char* const*, size_t) {
        require(provider == kCpuProvider, ORT_INVALID_ARGUMENT, "onnxrun has no {}", provider);
        register_cpu_allocator(environment, memory);
      });
  define<&OrtApi::UnregisterAllocator>(api, [](OrtEnv& environment, const OrtMemoryInfo& memory) {
    const std::lock_guard lock(environment.mutex);
    const auto found = find_allocator(environment, memory);
    require(found != environment.registered_allocators.end(), ORT_INVALID_ARGUMENT,
            "no allocator is registered for the memory \"{}\"", memory.name);
    environment.registered_allocators.erase(found);
  });
  define<&OrtApi::GetSharedAllocator>(
      api, [](OrtEnv& environment, const OrtMemoryInfo& memory, OrtAllocator*& out) {
        const std::lock_guard lock(environment.mutex);
        const auto found = find_allocator(environment, memory);
        if (found != environment.registered_allocators.end()) {
          out = *found;
        } else {
          out = memory.device == OrtMemoryInfoDeviceType_CPU ? &cpu_allocator() : nullptr;
        }
      });
}

}  // namespace

void define_environment(OrtApi& api) {
  define_creation(api);
  define_threading(api);
  define_shared_allocators(api);
}

}  // namespace onnxrun::ort_abi
