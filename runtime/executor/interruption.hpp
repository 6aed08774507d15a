#pragma once

#include <atomic>
#include <chrono>

namespace onnxrun {

/// Ends a run that is cancelled or out of time.
class Interruption {
 public:
  Interruption() = default;
  /// As in SessionOptions.
  Interruption(std::chrono::duration<double> timeout, const std::atomic<bool>* cancel)
      : timeout_(timeout), cancel_(cancel), possible_(timeout.count() > 0 || cancel != nullptr) {}

  void start_run() {
    if (possible_) start_ = std::chrono::steady_clock::now();
  }
  /// Throws if the run is to end.
  void check() const {
    if (possible_) [[unlikely]] {
      check_causes();
    }
  }

 private:
  void check_causes() const;

  std::chrono::duration<double> timeout_{};
  const std::atomic<bool>* cancel_ = nullptr;
  bool possible_ = false;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace onnxrun
