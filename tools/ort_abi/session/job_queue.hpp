#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace onnxrun::ort_abi {

/// Does jobs in order on a thread of its own, which starts with the first one.
class JobQueue {
 public:
  JobQueue();
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  ~JobQueue() { finish(); }

  /// For any thread. The job must not throw.
  void add(std::function<void()> job);
  /// Ends the thread, once the jobs are done. A job may call this, and may destroy its own queue.
  void finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread worker_;
};

}  // namespace onnxrun::ort_abi
