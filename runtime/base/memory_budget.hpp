#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace onnxrun {

/// A limit on the bytes that a set of Buffers hold at once. Each keeps its budget alive.
class MemoryBudget {
 public:
  /// Charges the Buffers that this thread grows during its lifetime to `budget`, which may be null.
  class Scope {
   public:
    explicit Scope(const std::shared_ptr<MemoryBudget>& budget);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const std::shared_ptr<MemoryBudget>* outer_;
  };

  /// What it holds also counts against `outer`, if there is one.
  explicit MemoryBudget(size_t limit, std::shared_ptr<MemoryBudget> outer = {})
      : limit_(limit), outer_(std::move(outer)) {}
  /// Null for a limit of 0.
  static std::shared_ptr<MemoryBudget> of(size_t limit) {
    return limit > 0 ? std::make_shared<MemoryBudget>(limit) : nullptr;
  }
  /// Null outside any Scope.
  static std::shared_ptr<MemoryBudget> current();

  /// Throws unless there is room for `wanted` more bytes, which may be more than a size_t holds.
  /// Otherwise books `bytes`, which is that rounded up.
  void take(double wanted, size_t bytes);
  void give_back(size_t bytes);
  /// Stops counting against the outer budget, when its Buffers will never be freed.
  void write_off();

 private:
  size_t limit_;
  std::shared_ptr<MemoryBudget> outer_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace onnxrun
