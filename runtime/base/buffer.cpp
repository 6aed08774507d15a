#include "runtime/base/buffer.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/base/memory_budget.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {

void Buffer::Release::operator()(void* memory) const {
  free_memory(memory, bytes);
  if (budget) budget->give_back(bytes);
}

void Buffer::grow(uint64_t count, size_t element_size) {
  // The system may grant more than it has, and kill the process once the pages are touched.
  constexpr size_t kAlwaysAvailable = size_t{16} << 20;
  const double wanted = static_cast<double>(count) * static_cast<double>(element_size);
  const bool possible =
      wanted <= kAlwaysAvailable || wanted <= static_cast<double>(available_memory());
  const size_t bytes = round_up(std::max<size_t>(count * element_size, 1), kAlignment);
  data_.reset();
  capacity_ = high_water_ = 0;
  const std::shared_ptr<MemoryBudget> budget = MemoryBudget::current();
  if (budget) budget->take(wanted, bytes);
  if (possible) data_ = {allocate_memory(bytes), Release{bytes, budget}};
  if (data_ == nullptr) {
    if (budget) budget->give_back(bytes);
    fail(ErrorCode::out_of_memory, "out of memory: cannot allocate {:.0f} MB", wanted / 1e6);
  }
  capacity_ = bytes;
}

}  // namespace onnxrun
