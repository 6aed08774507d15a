#include "runtime/base/memory_budget.hpp"

#include <utility>

#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

thread_local const std::shared_ptr<MemoryBudget>* innermost = nullptr;

}  // namespace

MemoryBudget::Scope::Scope(const std::shared_ptr<MemoryBudget>& budget)
    : outer_(std::exchange(innermost, &budget)) {}

MemoryBudget::Scope::~Scope() { innermost = outer_; }

std::shared_ptr<MemoryBudget> MemoryBudget::current() { return innermost ? *innermost : nullptr; }

void MemoryBudget::check(double bytes) const {
  const size_t used = used_;
  require(static_cast<double>(used) + bytes <= static_cast<double>(limit_),
          "the memory limit of {} bytes is too low: {} are in use, and {:.0f} more are needed",
          limit_, used, bytes);
  if (outer_) outer_->check(bytes);
}

void MemoryBudget::take(size_t bytes) {
  used_ += bytes;
  if (outer_) outer_->take(bytes);
}

void MemoryBudget::give_back(size_t bytes) {
  used_ -= bytes;
  if (outer_) outer_->give_back(bytes);
}

}  // namespace onnxrun
