#include "runtime/values/weight_pages.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/memory_budget.hpp"
#include "runtime/base/system.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

// Each tensor takes whole small pages, so that it can be given back alone. This bounds the waste.
constexpr size_t kLeastPages = 8;
// Only addresses are taken in advance.
constexpr size_t kRegionBytes = size_t{64} << 20;

// A huge page usually comes six times sooner than as many small ones. It comes five times later if
// the system must compact memory for it, or a virtual machine must get it back from its host.
class PageChoice {
 public:
  void fill(std::span<std::byte> unit) {
    if (small_units_left_ > 0) {
      --small_units_left_;
      small_time_ = fill_pages(unit, false);
    } else if (fill_pages(unit, true) > 2 * small_time_) {
      // Huge pages that were freed lately go first, so the next ones are likely to be slow too.
      patience_ = std::min(4 * patience_, kMostPatience);
      small_units_left_ = patience_;
    } else {
      patience_ = 1;
    }
  }

 private:
  static constexpr int kMostPatience = 64;

  std::chrono::nanoseconds small_time_ = std::chrono::microseconds(700);
  int small_units_left_ = 0;
  int patience_ = 1;
};

class Region {
 public:
  // Null if the system refuses.
  std::byte* take(size_t bytes) {
    const ForkGuard no_fork;
    const std::lock_guard lock(mutex_);
    // A small model would use little of a huge page.
    taken_ += bytes;
    if (taken_ < kHugePage) return nullptr;
    if (bytes > rest_.size()) {
      if (!rest_.empty()) release_pages(rest_);
      rest_ = reserve_pages(std::max(round_up(bytes, kHugePage), kRegionBytes));
      if (rest_.empty()) return nullptr;
    }
    // The region ends where a huge page does, and the one that `rest_` starts in is already filled.
    for (size_t unit = rest_.size() % kHugePage; unit < bytes; unit += kHugePage) {
      choice_.fill(rest_.subspan(unit, kHugePage));
    }
    return std::exchange(rest_, rest_.subspan(bytes)).data();
  }

 private:
  std::mutex mutex_;
  std::span<std::byte> rest_;
  size_t taken_ = 0;
  PageChoice choice_;
};

constinit Region region;

struct Pages {
  explicit Pages(size_t bytes) : bytes(bytes) {
    if (budget) budget->take(static_cast<double>(bytes), bytes);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (memory != nullptr) release_pages({memory, bytes});
    if (budget) budget->give_back(bytes);
  }

  std::shared_ptr<MemoryBudget> budget = MemoryBudget::current();
  size_t bytes;
  std::byte* memory = nullptr;
};

}  // namespace

Tensor allocate_weights(DType dtype, const Shape& shape) {
  const size_t bytes = element_count(dtype, shape) * size_of(dtype);
  if (bytes >= kLeastPages * page_size() && bytes <= available_memory()) {
    const auto pages = std::make_shared<Pages>(round_up(bytes, page_size()));
    pages->memory = region.take(pages->bytes);
    if (pages->memory != nullptr) return Tensor::view(dtype, shape, pages->memory, pages);
  }
  return {dtype, shape};
}

}  // namespace onnxrun
