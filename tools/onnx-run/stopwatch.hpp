#pragma once

#include <chrono>

namespace onnxrun::cli {

class Stopwatch {
 public:
  /// The seconds since the last lap, or since it was made.
  double lap() {
    const Clock::time_point before = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace onnxrun::cli
