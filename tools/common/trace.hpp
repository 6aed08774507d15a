#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnxrun/session.hpp"

namespace onnxrun {

/// The timeline that ONNX Runtime's profiler writes, in Chrome's trace format. Any thread may add
/// to it. It takes no lock, so a fork cannot leave one behind.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  Trace() = default;
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { take_events(); }

  /// For SessionOptions::observer. The Trace must outlive the Sessions.
  NodeObserver observer() {
    return [this](const NodeProfile& node, Clock::time_point start, auto elapsed) {
      if (room_ <= 0) return;
      add("Node", (node.name.empty() ? node.op : node.name) + "_kernel_time", start, elapsed,
          R"("provider": "CPUExecutionProvider", "op_name": )" + json_string(node.op) +
              R"(, "shapes": )" + json_string(node.shapes));
    };
  }

  /// Notes that something, such as "model_run", lasted from `start` until now.
  void add_session_event(std::string_view name, Clock::time_point start) {
    add("Session", name, start, Clock::now() - start, "");
  }

  /// When the Trace was made, in nanoseconds since 1970.
  int64_t start_time_ns() const {
    return std::chrono::nanoseconds(wall_origin_.time_since_epoch()).count();
  }

  /// Writes the events so far, and records no more.
  void write(const std::filesystem::path& path) {
    std::ofstream file(path);
    if (!file) throw Error("cannot write " + path.string());
    room_ = 0;
    const std::vector<std::unique_ptr<Event>> events = take_events();
    file << '[';
    for (size_t i = events.size(); i-- > 0;) file << '\n' << events[i]->json << (i > 0 ? "," : "");
    file << "\n]\n" << std::flush;
    if (file) return;
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) std::filesystem::remove(path, ignored);
    throw Error("cannot write " + path.string());
  }

 private:
  struct Event {
    std::string json;
    Event* earlier = nullptr;
  };

  /// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
  static size_t character_length(std::string_view text) {
    const auto byte = [&](size_t i) { return i < text.size() ? text[i] & 0xFF : 0; };
    const int lead = byte(0);
    if (lead < 0x80) return 1;
    // The second byte's range rules out overlong forms, surrogates and what is beyond Unicode.
    const int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (lead < 0xC2 || lead > 0xF4 || byte(1) < least || byte(1) > most) return 0;
    const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; ++i) {
      if (byte(i) >> 6 != 2) return 0;
    }
    return length;
  }

  static std::string json_string(std::string_view text) {
    std::string json = "\"";
    while (!text.empty()) {
      const size_t length = character_length(text);
      const int first = text[0] & 0xFF;
      if (length == 0 || first < ' ' || first == '"' || first == '\\') {
        constexpr std::string_view kDigits = "0123456789abcdef";
        json.append("\\u00").append({kDigits[first >> 4], kDigits[first & 15]});
      } else {
        json += text.substr(0, length);
      }
      text.remove_prefix(length > 0 ? length : 1);
    }
    return json + '"';
  }

  // Many nodes take less than a microsecond. Integers print alike in every locale.
  static std::string microseconds(std::chrono::duration<double, std::nano> time) {
    const auto nanoseconds = static_cast<uint64_t>(time.count() > 0 ? time.count() : 0);
    return std::to_string(nanoseconds / 1000) + '.' +
           std::to_string(1000 + nanoseconds % 1000).substr(1);
  }

  void add(const std::string& category, std::string_view name, Clock::time_point start,
           std::chrono::duration<double> elapsed, const std::string& arguments) {
    static constinit std::atomic<int> threads = 0;
    thread_local const int thread = ++threads;
    if (room_-- <= 0) return;
    auto* event = new Event{R"({"cat": ")" + category + R"(", "ph": "X", "pid": 1, "tid": )" +
                            std::to_string(thread) + R"(, "ts": )" + microseconds(start - origin_) +
                            R"(, "dur": )" + microseconds(elapsed) + R"(, "name": )" +
                            json_string(name) + R"(, "args": {)" + arguments + "}}"};
    while (!latest_.compare_exchange_weak(event->earlier, event)) {
    }
  }

  /// The latest comes first.
  std::vector<std::unique_ptr<Event>> take_events() {
    std::vector<std::unique_ptr<Event>> events;
    for (Event* event = latest_.exchange(nullptr); event != nullptr; event = event->earlier) {
      events.emplace_back(event);
    }
    return events;
  }

  const Clock::time_point origin_ = Clock::now();
  const std::chrono::system_clock::time_point wall_origin_ = std::chrono::system_clock::now();
  /// ONNX Runtime stops at a million events too.
  std::atomic<int64_t> room_ = 1'000'000;
  std::atomic<Event*> latest_ = nullptr;
};

}  // namespace onnxrun
