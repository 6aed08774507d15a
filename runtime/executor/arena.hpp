#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <vector>

#include "runtime/base/buffer.hpp"

namespace onnxrun {

/// The memory of a Session's values, which those with disjoint lifetimes use in turn.
class Arena {
 public:
  /// It grows to fit whichever value holds it, so an assignment of values to blocks stays valid
  /// when shapes change.
  struct Block {
    /// Makes room for its holder, with some to spare if that has outgrown it before.
    std::byte* fit(size_t bytes) {
      if (bytes > buffer.capacity()) buffer.reserve(bytes + std::min(bytes, buffer.capacity()) / 4);
      return buffer.reserve(bytes);
    }

    Buffer buffer{0};
    int holders = 0;
  };

  /// The blocks of all the frames that are nested equally deep. No two of those run at once, and
  /// none keeps a value from one run to the next, so each assigns the blocks as if it were alone.
  class Tier {
   public:
    /// A block that nobody holds, for about `bytes`.
    Block& acquire(size_t bytes);
    void release(Block& block);

    /// Starts over: forget() all holders, count them anew, and then collect() the free blocks.
    void forget();
    void collect();

    /// Memory that no value is assigned to, for the node that runs the frame.
    Buffer& spare(size_t index);

   private:
    friend class Arena;
    std::deque<Block> blocks_;
    /// By capacity, and among equals with the most recently used last, as it is still in cache.
    std::vector<Block*> free_;
    std::deque<Buffer> spares_;
  };

  Tier& tier(size_t depth);

  /// Call after each run. Whether recent runs have all left most of this memory and of `scratch`
  /// unused.
  bool has_been_idle(Buffer& scratch);
  /// Empties every block. They stay assigned, and grow again when they are used.
  void free_memory();

 private:
  template <class Visit>
  void for_each_buffer(const Visit& visit);

  std::vector<std::unique_ptr<Tier>> tiers_;
  int idle_runs_ = 0;
  std::chrono::steady_clock::time_point last_needed_ = std::chrono::steady_clock::now();
};

}  // namespace onnxrun
