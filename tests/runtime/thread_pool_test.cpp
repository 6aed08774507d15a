#include "runtime/base/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

namespace onnxrun {
namespace {

bool runs_each_task_once(ThreadPool& pool, size_t tasks) {
  std::vector<int> calls(tasks);
  std::vector<std::atomic<int>> busy(pool.threads());
  pool.for_each(tasks, [&](size_t task, size_t thread) {
    calls[task] += ++busy.at(thread);
    --busy[thread];
  });
  return std::ranges::count(calls, 1) == tasks;
}

TEST(ThreadPool, RunsEachTaskOnceUnderAThreadNumberOfItsOwn) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (size_t round = 0; round < 2000; ++round)
      ASSERT_TRUE(runs_each_task_once(pool, round % 37));
  }
}

TEST(ThreadPool, RangesCoverTheLoop) {
  ThreadPool pool(3);
  for (const double cost : {0.0, 50.0, 1e6}) {
    std::vector<int> calls(1001);
    pool.for_ranges(calls.size(), cost, [&](size_t first, size_t last, size_t) {
      for (; first < last; ++first) ++calls[first];
    });
    EXPECT_EQ(std::ranges::count(calls, 1), calls.size());
  }
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  const auto fail_last = [](size_t task, size_t) {
    if (task == 99) throw std::domain_error("last");
  };
  EXPECT_THROW(pool.for_each(100, fail_last), std::domain_error);
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, WorksInAForkedChild) {
  auto pool = std::make_unique<ThreadPool>(2);
  ASSERT_TRUE(runs_each_task_once(*pool, 100));
  const pid_t child = fork();
  if (child == 0) {
    const bool worked = runs_each_task_once(*pool, 100);
    pool.reset();
    _exit(worked ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace onnxrun
