#pragma once

// A forked child has its parent's memory but only the thread that forked. A lock that another
// thread held at that moment would stay locked for ever.

#include <atomic>
#include <cstdint>

namespace onnxrun {

/// Tells apart a forked child: it is one more than in the parent.
uint32_t fork_count();

/// While any thread holds one, fork() waits. Take one before every lock that threads share, and the
/// child finds the lock free and its data whole. They nest. Never call the host's code under one.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

  static bool held_by_this_thread();
};

/// What a lambda returns, computed on first use. A plain static would do that under a hidden lock.
template <class Make>
const auto& computed_once(const Make& make) {
  static constinit std::atomic<const decltype(make())*> ready = nullptr;
  if (const auto* value = ready.load(std::memory_order_acquire)) return *value;
  const ForkGuard no_fork;
  static const auto value = make();
  ready.store(&value, std::memory_order_release);
  return value;
}

/// The right to use something, for threads that would rather do without it than wait. fork() does
/// not wait for it either, so it may be held for a whole run.
class Claim {
 public:
  enum class Outcome : uint8_t {
    refused,
    granted,
    /// Granted, but a thread that this process lacks was using the thing, and left it half changed.
    inherited,
  };

  /// Releases a claim that was granted, at the end of its scope.
  class Holder {
   public:
    explicit Holder(Claim& claim) : claim_(claim) {}
    Holder(const Holder&) = delete;
    Holder& operator=(const Holder&) = delete;
    ~Holder() { claim_.release(); }

   private:
    Claim& claim_;
  };

  Outcome take() {
    const uint32_t process = fork_count() + 1;
    const uint32_t before = holder_.exchange(process);
    if (before == process) return Outcome::refused;
    return before == 0 ? Outcome::granted : Outcome::inherited;
  }
  void release() { holder_.store(0, std::memory_order_release); }
  bool is_held() const { return holder_ == fork_count() + 1; }

 private:
  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace onnxrun
