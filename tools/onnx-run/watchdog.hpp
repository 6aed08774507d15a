#pragma once

#include <future>

namespace onnxrun::cli {

/// Ends the process if it lives a second longer than the timeout, unless that is 0. The library
/// stops a run between nodes, so this is for one node that takes very long.
class Watchdog {
 public:
  explicit Watchdog(double timeout_seconds);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { dismissed_.set_value(); }

 private:
  std::promise<void> dismissed_;
  std::future<void> watching_;
};

}  // namespace onnxrun::cli
