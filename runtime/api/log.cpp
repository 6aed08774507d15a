#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "onnxrun/model.hpp"
#include "runtime/base/fork.hpp"

namespace onnxrun {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::debug: return spdlog::level::debug;
    case LogLevel::info: return spdlog::level::info;
    default: return spdlog::level::warn;
  }
}

}  // namespace

LogCallback log_to_stderr(LogLevel level) {
  // It is not registered with spdlog, so that the host's loggers and their settings stay as they
  // are.
  const auto logger = std::make_shared<spdlog::logger>(
      "onnxrun", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%l: %v");
  logger->set_level(to_spdlog(level));
  return [logger](LogLevel severity, std::string_view message) {
    const ForkGuard no_fork;  // The sink takes a lock.
    logger->log(to_spdlog(severity), spdlog::string_view_t(message.data(), message.size()));
  };
}

}  // namespace onnxrun
