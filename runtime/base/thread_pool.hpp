#pragma once

#include <cstddef>
#include <memory>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/function_ref.hpp"

namespace onnxrun {

/// Shares loops between the caller and workers, which start on first use. Each thread takes tasks
/// from its own stretch of the loop first, so that successive loops find their data in its cache,
/// and then helps the others. The caller never waits for a worker that has not begun. Any thread
/// may call it: a loop that finds the workers busy with another runs on its caller alone. Between
/// tasks it calls check_interruption().
class ThreadPool {
 public:
  /// `threads` counts the caller; 0 means every CPU that this process may use.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  size_t threads() const { return threads_; }

  /// Calls body(task, thread) for each task in [0, tasks), where thread < threads() tells apart
  /// the calls that may overlap. Rethrows the first exception. Loops do not nest.
  void for_each(size_t tasks, FunctionRef<void(size_t task, size_t thread)> body);

  /// Covers [0, count) with calls of body(first, last, thread). `cost` is the rough time of one
  /// item in nanoseconds: work too small to be worth sharing is one call on the caller, and
  /// long work is many calls even on one thread.
  void for_ranges(size_t count, double cost,
                  FunctionRef<void(size_t first, size_t last, size_t thread)> body);

 private:
  struct Crew;
  void abandon_if_forked();

  size_t threads_;
  Claim crew_claim_;
  std::unique_ptr<Crew> crew_;
};

/// What a kernel may use while it runs.
struct Workspace {
  explicit Workspace(int threads);
  explicit Workspace(std::shared_ptr<ThreadPool> threads);

  std::shared_ptr<ThreadPool> shared_pool;
  ThreadPool& pool;
  /// Shared by all steps: reserve it once in a kernel, on the calling thread, and slice it.
  Buffer scratch;
};

}  // namespace onnxrun
