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

void MemoryBudget::take(double wanted, size_t bytes) {
  size_t used = used_;
  do {
    require(wanted == 0 || static_cast<double>(used) + wanted <= static_cast<double>(limit_),
            ErrorCode::out_of_memory,
            "the memory limit of {} bytes is too low: {} are in use, and {:.0f} more are needed",
            limit_, used, wanted);
  } while (!used_.compare_exchange_weak(used, used + bytes));
  try {
    if (outer_) outer_->take(wanted, bytes);
  } catch (...) {
    used_ -= bytes;
    throw;
  }
}

void MemoryBudget::write_off() {
  if (outer_) std::exchange(outer_, nullptr)->give_back(used_);
}

void MemoryBudget::give_back(size_t bytes) {
  used_ -= bytes;
  if (outer_) outer_->give_back(bytes);
}

}  // namespace onnxrun
