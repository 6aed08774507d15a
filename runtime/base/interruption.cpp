#include "runtime/base/interruption.hpp"

#include <utility>

#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

// Prompt to a person, while Python may take 5 ms to hand over its lock for the answer.
constexpr std::chrono::milliseconds kQuestionInterval{100};
// Long nodes check for themselves, so this many of the others pass in a moment.
constexpr size_t kNodesPerClockRead = 32;

constinit thread_local Interruption* innermost = nullptr;

}  // namespace

Interruption::Scope::Scope(Interruption* interruption)
    : outer_(std::exchange(innermost, interruption)) {}

Interruption::Scope::~Scope() { innermost = outer_; }

Interruption* Interruption::current() { return innermost; }

void Interruption::start_run(const std::atomic<bool>* cancel,
                             const std::function<bool()>& should_stop) {
  flags_[1] = cancel;
  should_stop_ = should_stop ? &should_stop : nullptr;
  caller_ = std::this_thread::get_id();
  next_question_ = {};
  stopped_.store(false, std::memory_order_relaxed);
  const bool timed = timeout_.count() > 0;
  if (timed) start_ = std::chrono::steady_clock::now();
  const bool exact = timed || flags_[0] != nullptr || flags_[1] != nullptr;
  countdown_ = period_ = exact ? 1 : should_stop ? kNodesPerClockRead : 0;
}

void Interruption::check_now() {
  if (should_stop_ != nullptr && std::this_thread::get_id() == caller_) ask_host();
  const auto is_set = [](const std::atomic<bool>* flag) { return flag != nullptr && *flag; };
  require(!stopped_ && !is_set(flags_[0]) && !is_set(flags_[1]), ErrorCode::cancelled,
          "the run was cancelled");
  require(timeout_.count() <= 0 || std::chrono::steady_clock::now() - start_ <= timeout_,
          ErrorCode::timed_out, "the run exceeded its timeout of {} s", timeout_.count());
}

void Interruption::ask_host() {
  const std::chrono::milliseconds now = coarse_time();
  if (next_question_.count() == 0) next_question_ = now + kQuestionInterval;
  // The host's answer may need a lock that a thread holds while it waits to fork.
  if (now < next_question_ || stopped_ || ForkGuard::held_by_this_thread()) return;
  stopped_ = (*should_stop_)();
  next_question_ = coarse_time() + kQuestionInterval;
}

void check_interruption() {
  if (Interruption* interruption = innermost) interruption->check_now();
}

}  // namespace onnxrun
