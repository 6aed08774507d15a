#include "runtime/base/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/base/fail.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

constexpr int kMaxThreads = 1024;
// Long enough to bridge the serial steps between two parallel ones.
constexpr std::chrono::microseconds kSpinTime{300};
// Sharing a loop costs about a microsecond, and moves its data between caches.
constexpr double kSharedWorkNanoseconds = 6000;
constexpr double kTaskNanoseconds = 3000;
// More tasks than threads, so that a thread that loses its CPU holds up little.
constexpr size_t kTasksPerThread = 8;
// A run can be interrupted only between tasks. These are still long enough to hide their set-up.
constexpr double kLongestTaskNanoseconds = 10e6;
// Three hours of such tasks, and few enough that count * task cannot overflow.
constexpr double kMostTasksPerThread = 1e6;

template <class Condition>
bool spin_until(const Condition& condition) {
  constexpr int kChecksPerClockRead = 256;
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int check = 0; check < kChecksPerClockRead; ++check) {
      if (condition()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    // On a crowded machine, a thread with real work may be waiting for this CPU.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Lets threads wait for a condition on atomics: spinning first, then asleep.
class Signal {
 public:
  template <class Condition>
  void wait(const Condition& condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }
  void notify() {
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }
    changed_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

// The unclaimed tasks [first, last) of one thread. Its owner takes from the front and the others
// from the back. Both bounds are in one word, so a claim is valid whichever loop it belongs to.
class alignas(kAlignment) Stretch {
 public:
  void reset(uint64_t first, uint64_t last) { bounds_ = first << 32 | last; }
  bool claim(bool front, size_t& task) {
    uint64_t bounds = bounds_.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t first = bounds >> 32;
      const uint64_t last = bounds & UINT32_MAX;
      if (first == last) return false;
      task = front ? first : last - 1;
      const uint64_t rest = front ? bounds + (uint64_t{1} << 32) : bounds - 1;
      if (bounds_.compare_exchange_weak(bounds, rest)) return true;
    }
  }

 private:
  std::atomic<uint64_t> bounds_ = 0;
};

}  // namespace

struct ThreadPool::Crew {
  explicit Crew(size_t threads) : stretches(threads) {
    try {
      for (size_t thread = 1; thread < threads; ++thread) {
        workers.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error&) {
      // The threads that did start take over the tasks of those that did not.
    }
  }

  ~Crew() {
    stopping = true;
    ++generation;
    started.notify();
    for (std::thread& worker : workers) worker.join();
  }

  void serve(size_t thread) {
    for (uint64_t seen = 0; !stopping;) {
      started.wait([&] { return generation != seen; });
      seen = generation;
      work(thread);
    }
  }

  void work(size_t thread) {
    size_t done = 0;
    for (size_t turn = 0; turn < stretches.size(); ++turn) {
      Stretch& stretch = stretches[(thread + turn) % stretches.size()];
      for (size_t task = 0; stretch.claim(turn == 0, task); ++done) {
        try {
          if (!failed) perform(task, thread, done == 0);
        } catch (...) {
          if (!failed.exchange(true)) error = std::current_exception();
        }
      }
    }
    if (done > 0 && (unfinished -= done) == 0) finished.notify();
  }

  // A worker may read the loop's description only while it holds one of its tasks.
  void perform(size_t task, size_t thread, bool is_first) const {
    const Interruption::Scope watched(interruption);
    if (!is_first) check_interruption();
    body(task, thread);
  }

  // Returns the first exception.
  std::exception_ptr run(size_t tasks) {
    unfinished = tasks;
    const size_t threads = stretches.size();
    for (uint64_t thread = 0; thread < threads; ++thread) {
      stretches[thread].reset(ceil_div(tasks * thread, threads),
                              ceil_div(tasks * (thread + 1), threads));
    }
    ++generation;
    started.notify();
    work(0);
    finished.wait([&] { return unfinished == 0; });
    if (!failed) return nullptr;
    failed = false;
    return std::exchange(error, nullptr);
  }

  const uint32_t born = fork_count();
  std::vector<Stretch> stretches;
  std::vector<std::thread> workers;
  std::exception_ptr error;
  Signal started;
  Signal finished;
  alignas(kAlignment) std::atomic<uint64_t> generation = 0;
  FunctionRef<void(size_t, size_t)> body;
  Interruption* interruption = nullptr;
  std::atomic<bool> stopping = false;
  std::atomic<bool> failed = false;
  alignas(kAlignment) std::atomic<size_t> unfinished = 0;
};

ThreadPool::ThreadPool(int threads) : threads_(threads > 0 ? threads : available_cpus()) {
  require(threads >= 0 && threads <= kMaxThreads, ErrorCode::invalid_argument,
          "threads must be between 0 and {}, not {}", kMaxThreads, threads);
}

ThreadPool::~ThreadPool() { abandon_if_forked(); }

// A forked child has the crew's memory but not its threads, so it can neither use nor join them.
void ThreadPool::abandon_if_forked() {
  if (crew_ && crew_->born != fork_count()) std::ignore = crew_.release();
}

void ThreadPool::for_each(size_t tasks, FunctionRef<void(size_t, size_t)> body) {
  if (threads_ == 1 || tasks <= 1 || tasks > UINT32_MAX ||
      crew_claim_.take() == Claim::Outcome::refused) {
    for (size_t task = 0; task < tasks; ++task) {
      if (task > 0) check_interruption();
      body(task, 0);
    }
    return;
  }
  const Claim::Holder holding(crew_claim_);
  abandon_if_forked();
  if (!crew_) crew_ = std::make_unique<Crew>(threads_);
  crew_->body = body;
  crew_->interruption = Interruption::current();
  if (const std::exception_ptr error = crew_->run(tasks)) std::rethrow_exception(error);
}

void ThreadPool::for_ranges(size_t count, double cost,
                            FunctionRef<void(size_t, size_t, size_t)> body) {
  const double work = static_cast<double>(count) * cost;
  if (work < (threads_ == 1 ? kLongestTaskNanoseconds : kSharedWorkNanoseconds)) {
    if (count > 0) body(0, count, 0);
    return;
  }
  const double share = work / static_cast<double>(threads_);
  const double for_balance =
      threads_ == 1 ? 1 : std::clamp<double>(share / kTaskNanoseconds, 1, kTasksPerThread);
  const auto per_thread = static_cast<size_t>(
      std::min(std::max(for_balance, share / kLongestTaskNanoseconds), kMostTasksPerThread));
  const size_t tasks = std::min(count, per_thread * threads_);
  for_each(tasks, [&](uint64_t task, size_t thread) {
    body(count * task / tasks, count * (task + 1) / tasks, thread);
  });
}

Workspace::Workspace(int threads) : Workspace(std::make_shared<ThreadPool>(threads)) {}

Workspace::Workspace(std::shared_ptr<ThreadPool> threads)
    : shared_pool(std::move(threads)), pool(*shared_pool) {}

}  // namespace onnxrun
