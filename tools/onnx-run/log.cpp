#include "log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

// Gives a message the form of the command's own, in which a model's names cannot steer a terminal.
class TellingSink final : public spdlog::sinks::sink {
  void log(const spdlog::details::log_msg& message) override {
    const spdlog::string_view_t level = spdlog::level::to_string_view(message.level);
    tell({level.data(), level.size()}, {message.payload.data(), message.payload.size()});
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}
};

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::debug: return spdlog::level::debug;
    case LogLevel::info: return spdlog::level::info;
    default: return spdlog::level::warn;
  }
}

}  // namespace

LogCallback logger(bool verbose) {
  const auto sink = std::make_shared<TellingSink>();
  const auto logger = std::make_shared<spdlog::logger>("onnx-run", sink);
  logger->set_level(verbose ? spdlog::level::debug : spdlog::level::warn);
  return [logger](LogLevel level, std::string_view message) {
    logger->log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
  };
}

}  // namespace onnxrun::cli
