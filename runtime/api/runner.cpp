#include "onnxrun/runner.hpp"

#include <algorithm>
#include <map>
#include <thread>
#include <tuple>
#include <utility>

#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/memory_budget.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

constexpr auto kUnused = std::chrono::milliseconds::max();

/// A Session for one caller at a time. Lanes form a list that only grows, so it needs no lock.
struct Lane {
  Claim claim;
  /// Made on first use.
  std::unique_ptr<Session> session;
  std::shared_ptr<MemoryBudget> budget;
  /// By coarse_time(), while it has a Session.
  std::atomic<std::chrono::milliseconds> last_used = kUnused;
  std::atomic<Lane*> next = nullptr;
};

// A thread of the parent process was in the middle of a run, so not even the destructor is safe.
void abandon_session(Lane& lane) {
  std::ignore = lane.session.release();
  if (lane.budget) lane.budget->write_off();
}

// A failed run may have written some outputs, and with them any input in the same memory.
bool share_memory(std::span<const Value> inputs, std::span<const Value> outputs) {
  return std::ranges::any_of(inputs, [&](const Value& input) {
    return input.is_tensor() && std::ranges::any_of(outputs, [&](const Value& output) {
             if (!output.is_tensor()) return false;
             const Tensor& a = input.tensor();
             const Tensor& b = output.tensor();
             return a.bytes() < b.bytes() + b.byte_size() && b.bytes() < a.bytes() + a.byte_size();
           });
  });
}

}  // namespace

class Runner::Lanes {
 public:
  Lanes(Model loaded, SessionOptions options)
      : model(std::move(loaded)),
        options_(std::move(options)),
        budget_(MemoryBudget::of(options_.max_memory)) {
    if (!options_.pool) options_.pool = make_thread_pool(options_.threads);
    session_of(first_);
  }
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes() {
    take(first_);
    for (Lane* lane = first_.next; lane != nullptr;) {
      take(*lane);
      delete std::exchange(lane, lane->next);
    }
  }

  /// Calls work(session). If that runs out of memory which other callers may have held, and if
  /// can_repeat() agrees, calls it once more with all the memory to itself.
  template <class Work, class CanRepeat>
  auto serve(const RunOptions& run, const Work& work, const CanRepeat& can_repeat) {
    try {
      Lane& lane = take_idle(run);
      const Claim::Holder holding(lane.claim);
      if (first_.next != nullptr && !options_.profile) close_idle_lanes(lane);
      return work(session_of(lane));
    } catch (const Error& error) {
      const bool crowded = error.code() == ErrorCode::out_of_memory && first_.next != nullptr;
      if (!crowded || !can_repeat()) throw;
    }
    wait_until(run, [&] { return sole_use_.take() != Claim::Outcome::refused; });
    const Claim::Holder alone(sole_use_);
    for (Lane* lane = first_.next; lane != nullptr; lane = lane->next) {
      wait_until(run, [&] { return take(*lane); });
      const Claim::Holder holding(lane->claim);
      lane->session.reset();
    }
    wait_until(run, [&] { return take(first_); });
    const Claim::Holder holding(first_.claim);
    return work(session_of(first_));
  }

  void reset_state() {
    if (options_.state.empty()) return;
    Lane& lane = take_idle({});
    const Claim::Holder holding(lane.claim);
    session_of(lane).reset_state();
  }

  std::vector<NodeProfile> profile() {
    require(options_.profile, "this Runner was made without profiling");
    std::vector<NodeProfile> totals;
    // Nodes need not have distinct names, so the n-th of a name in one Session is the n-th in all.
    std::map<std::string, std::vector<size_t>> positions;
    for (Lane* lane = &first_; lane != nullptr; lane = lane->next) {
      if (!take(*lane)) continue;
      const Claim::Holder holding(lane->claim);
      if (!lane->session) continue;
      std::map<std::string, size_t> seen;
      for (NodeProfile& node : lane->session->profile()) {
        const std::string key = node.op + ' ' + node.name;
        std::vector<size_t>& namesakes = positions[key];
        if (const size_t nth = seen[key]++; nth < namesakes.size()) {
          NodeProfile& total = totals[namesakes[nth]];
          total.calls += node.calls;
          total.seconds += node.seconds;
          total.flops += node.flops;
        } else {
          namesakes.push_back(totals.size());
          totals.push_back(std::move(node));
        }
      }
    }
    return totals;
  }

  const Model model;

 private:
  static bool take(Lane& lane) {
    const Claim::Outcome outcome = lane.claim.take();
    if (outcome == Claim::Outcome::inherited) abandon_session(lane);
    return outcome != Claim::Outcome::refused;
  }

  Lane& take_idle(const RunOptions& run) {
    for (Lane* lane = &first_;;) {
      if (!take(*lane)) {
        require(options_.state.empty(), "a session with state takes one caller at a time");
        lane = &next_after(*lane);
      } else if (sole_use_.is_held()) {
        lane->claim.release();
        wait_until(run, [&] { return !sole_use_.is_held(); });
        lane = &first_;
      } else {
        return *lane;
      }
    }
  }

  // Callers take the first lane that is free, so those that a burst has added may never run again.
  void close_idle_lanes(Lane& busy) {
    constexpr std::chrono::seconds kMostIdleTime{1};
    const std::chrono::milliseconds now = coarse_time();
    if (busy.last_used.load() != now) busy.last_used = now;
    for (Lane* lane = first_.next; lane != nullptr; lane = lane->next) {
      if (lane->last_used.load() > now - kMostIdleTime || !take(*lane)) continue;
      const Claim::Holder holding(lane->claim);
      lane->session.reset();
      lane->last_used = kUnused;
      release_spare_memory();
    }
  }

  static Lane& next_after(Lane& lane) {
    Lane* next = lane.next;
    if (next != nullptr) return *next;
    auto added = std::make_unique<Lane>();
    return lane.next.compare_exchange_strong(next, added.get()) ? *added.release() : *next;
  }

  Session& session_of(Lane& lane) const {
    if (!lane.session) {
      if (budget_) lane.budget = std::make_shared<MemoryBudget>(options_.max_memory, budget_);
      lane.session = std::make_unique<Session>(Session(model, options_, lane.budget));
    }
    return *lane.session;
  }

  // Only a shortage of memory makes callers wait. Unlike a condition variable, polling sees every
  // cause of interruption and survives a fork.
  void wait_until(const RunOptions& run, FunctionRef<bool()> condition) const {
    Interruption interruption(options_.timeout, options_.cancel);
    interruption.start_run(run.cancel, run.should_stop);
    while (!condition()) {
      interruption.check_now();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  SessionOptions options_;
  std::shared_ptr<MemoryBudget> budget_;
  Lane first_;
  /// Held by a caller that needs all the memory. No other starts a run meanwhile.
  Claim sole_use_;
};

Runner::Runner(const Model& model, const SessionOptions& options)
    : lanes_(std::make_unique<Lanes>(model, options)) {}
Runner::Runner(Runner&& other) noexcept = default;
Runner& Runner::operator=(Runner&& other) noexcept = default;
Runner::~Runner() = default;

const Model& Runner::model() const { return lanes_->model; }

Outputs Runner::run(std::span<const NamedValue> inputs, const RunOptions& options) {
  return lanes_->serve(
      options, [&](Session& session) { return session.run(inputs, options); }, [] { return true; });
}

void Runner::run(std::span<const Value> inputs, std::span<Value> outputs,
                 const RunOptions& options) {
  lanes_->serve(
      options, [&](Session& session) { session.run(inputs, outputs, options); },
      [&] { return !share_memory(inputs, outputs); });
}

void Runner::reset_state() { lanes_->reset_state(); }

std::vector<NodeProfile> Runner::profile() { return lanes_->profile(); }

}  // namespace onnxrun
