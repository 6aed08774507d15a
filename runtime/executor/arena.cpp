#include "runtime/executor/arena.hpp"

namespace onnxrun {
namespace {

// A small value in a far larger block would force the next large value into a new one.
constexpr size_t kMaxOversize = 16;

size_t capacity_of(const Arena::Block* block) { return block->buffer.capacity(); }

}  // namespace

Arena::Block& Arena::acquire(size_t bytes) {
  auto end = std::ranges::lower_bound(free_, bytes, {}, capacity_of);
  if (end != free_.end() && capacity_of(*end) / kMaxOversize <= bytes + kAlignment) {
    end = std::ranges::upper_bound(free_, capacity_of(*end), {}, capacity_of);
  }
  // Before `end` is the best fit, or else the largest block that is too small.
  const bool reuse = end != free_.begin() && capacity_of(end[-1]) >= bytes / kMaxOversize;
  Block& block = reuse ? *end[-1] : blocks_.emplace_back();
  if (reuse) free_.erase(end - 1);
  block.buffer.reserve(bytes);
  block.holders = 1;
  return block;
}

void Arena::release(Block& block) {
  if (--block.holders > 0) return;
  free_.insert(std::ranges::upper_bound(free_, capacity_of(&block), {}, capacity_of), &block);
}

void Arena::forget() {
  free_.clear();
  for (Block& block : blocks_) block.holders = 0;
}

void Arena::free_memory() {
  for (Block& block : blocks_) block.buffer = Buffer(0);
}

void Arena::collect() {
  for (Block& block : blocks_) {
    if (block.holders == 0) free_.push_back(&block);
  }
  std::ranges::sort(free_, {}, capacity_of);
}

}  // namespace onnxrun
