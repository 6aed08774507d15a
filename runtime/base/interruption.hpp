#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <thread>

namespace onnxrun {

/// Ends a run that is cancelled or out of time.
class Interruption {
 public:
  /// Has check_interruption() on this thread ask `interruption`, which may be null.
  class Scope {
   public:
    explicit Scope(Interruption* interruption);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Interruption* outer_;
  };

  Interruption() = default;
  /// As in SessionOptions.
  Interruption(std::chrono::duration<double> timeout, const std::atomic<bool>* cancel)
      : timeout_(timeout), flags_{cancel, nullptr} {}

  /// Null outside any Scope.
  static Interruption* current();

  /// As in RunOptions. Both must last until the run ends.
  void start_run(const std::atomic<bool>* cancel, const std::function<bool()>& should_stop);
  /// Throws if the run is to end. For the caller's thread, between nodes, however small they are.
  void check() {
    if (--countdown_ == 0) [[unlikely]] {
      countdown_ = period_;
      check_now();
    }
  }
  /// The same for any thread that works on the run. It may read the clock.
  void check_now();

 private:
  void ask_host();

  std::chrono::duration<double> timeout_{};
  std::array<const std::atomic<bool>*, 2> flags_{};
  std::chrono::steady_clock::time_point start_;
  /// The calls of check() from one look at the causes to the next. 0 wraps around, to never.
  size_t period_ = 0;
  size_t countdown_ = 0;

  const std::function<bool()>* should_stop_ = nullptr;
  std::thread::id caller_;
  std::chrono::milliseconds next_question_{};
  std::atomic<bool> stopped_ = false;
};

/// Throws if the run that this thread works on is to end. The ThreadPool calls it between tasks, so
/// only a kernel whose single task may take long has to. It costs about 10 ns.
void check_interruption();

/// Calls check_interruption() now and then, for a loop whose trips may be too short to pay for it.
class InterruptionMeter {
 public:
  /// `nanoseconds` is the rough time that has passed since the last call.
  void spend(size_t nanoseconds) {
    constexpr size_t kNanosecondsPerCheck = 200'000;
    spent_ += nanoseconds;
    if (spent_ >= kNanosecondsPerCheck) [[unlikely]] {
      spent_ = 0;
      check_interruption();
    }
  }

 private:
  size_t spent_ = 0;
};

}  // namespace onnxrun
