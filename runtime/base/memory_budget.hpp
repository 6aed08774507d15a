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

  explicit MemoryBudget(size_t limit) : limit_(limit) {}
  /// Null outside any Scope.
  static std::shared_ptr<MemoryBudget> current();

  /// Throws unless there is room for so many more bytes, which may be more than a size_t holds.
  void check(double bytes) const;
  void take(size_t bytes) { used_ += bytes; }
  void give_back(size_t bytes) { used_ -= bytes; }

 private:
  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace onnxrun
