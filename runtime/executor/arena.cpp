#include "runtime/executor/arena.hpp"

namespace onnxrun {
namespace {

// A small value in a far larger block would force the next large value into a new one.
constexpr size_t kMaxOversize = 16;

// Getting memory back from the system costs about as much as a run that fills it. Waiting so long
// keeps that to a few percent of a busy Session's time, however its inputs alternate.
constexpr int kMostIdleRuns = 32;
constexpr std::chrono::seconds kMostIdleTime{1};
constexpr size_t kLeastIdleBytes = size_t{4} << 20;

size_t capacity_of(const Arena::Block* block) { return block->buffer.capacity(); }

}  // namespace

Arena::Block& Arena::Tier::acquire(size_t bytes) {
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

void Arena::Tier::release(Block& block) {
  if (--block.holders > 0) return;
  free_.insert(std::ranges::upper_bound(free_, capacity_of(&block), {}, capacity_of), &block);
}

void Arena::Tier::forget() {
  free_.clear();
  for (Block& block : blocks_) block.holders = 0;
}

void Arena::Tier::collect() {
  for (Block& block : blocks_) {
    if (block.holders == 0) free_.push_back(&block);
  }
  std::ranges::sort(free_, {}, capacity_of);
}

Buffer& Arena::Tier::spare(size_t index) {
  while (spares_.size() <= index) spares_.emplace_back(0);
  return spares_[index];
}

Arena::Tier& Arena::tier(size_t depth) {
  while (tiers_.size() <= depth) tiers_.push_back(std::make_unique<Tier>());
  return *tiers_[depth];
}

template <class Visit>
void Arena::for_each_buffer(const Visit& visit) {
  for (const std::unique_ptr<Tier>& tier : tiers_) {
    for (Block& block : tier->blocks_) visit(block.buffer);
    for (Buffer& spare : tier->spares_) visit(spare);
  }
}

bool Arena::has_been_idle(Buffer& scratch) {
  size_t held = scratch.capacity();
  size_t needed = scratch.high_water();
  for_each_buffer([&](const Buffer& buffer) {
    held += buffer.capacity();
    needed += buffer.high_water();
  });
  if (held < kLeastIdleBytes) return false;

  const auto now = std::chrono::steady_clock::now();
  const bool idle = held - needed > std::max(needed, kLeastIdleBytes);
  if (idle && ++idle_runs_ < kMostIdleRuns && now - last_needed_ < kMostIdleTime) return false;
  idle_runs_ = 0;
  last_needed_ = now;
  scratch.reset_high_water();
  for_each_buffer([](Buffer& buffer) { buffer.reset_high_water(); });
  return idle;
}

void Arena::free_memory() {
  for_each_buffer([](Buffer& buffer) { buffer = Buffer(0); });
}

}  // namespace onnxrun
