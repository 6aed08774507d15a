#include "runtime/base/fork.hpp"

#include <chrono>
#include <thread>

#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

constexpr int kForking = -1;

// A fork that is still waiting holds up no new guard: the holder of another may depend on it.
constinit std::atomic<int> guards = 0;
constinit thread_local int own_guards = 0;
constinit std::atomic<uint32_t> forks = 0;

void pause() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

void before_fork() {
  for (int none = 0; !guards.compare_exchange_strong(none, kForking); none = 0) pause();
}

void after_fork() { guards = 0; }

void after_fork_in_child() {
  ++forks;
  after_fork();
}

[[maybe_unused]] const bool kWatching = watch_forks(before_fork, after_fork, after_fork_in_child);

}  // namespace

uint32_t fork_count() { return forks.load(std::memory_order_relaxed); }

ForkGuard::ForkGuard() {
  if (own_guards++ > 0) return;
  for (int held = guards; held == kForking || !guards.compare_exchange_weak(held, held + 1);
       held = guards) {
    if (held == kForking) pause();
  }
}

ForkGuard::~ForkGuard() {
  if (--own_guards == 0) --guards;
}

bool ForkGuard::held_by_this_thread() { return own_guards > 0; }

}  // namespace onnxrun
