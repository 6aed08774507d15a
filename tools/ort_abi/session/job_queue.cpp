#include "session/job_queue.hpp"

#include <condition_variable>
#include <list>
#include <mutex>

namespace onnxrun::ort_abi {

// The worker shares it, in order to outlive a queue that one of its jobs destroys.
struct JobQueue::State {
  void work() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closing || !jobs.empty(); });
      if (jobs.empty()) return;
      const std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::list<std::function<void()>> jobs;
  bool closing = false;
};

JobQueue::JobQueue() : state_(std::make_shared<State>()) {}

void JobQueue::finish() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
    state_->changed.notify_one();
  }
  if (worker_.get_id() == std::this_thread::get_id()) {
    state_->work();
    worker_.detach();
  } else if (worker_.joinable()) {
    worker_.join();
  }
}

void JobQueue::add(std::function<void()> job) {
  // The job may destroy the queue before this call has let go of the lock.
  const std::shared_ptr<State> state = state_;
  const std::lock_guard lock(state->mutex);
  if (!worker_.joinable()) worker_ = std::thread([state] { state->work(); });
  state->jobs.push_back(std::move(job));
  state->changed.notify_one();
}

}  // namespace onnxrun::ort_abi
