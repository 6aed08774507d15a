#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "runtime/base/buffer.hpp"

namespace onnxrun {

/// Memory that values with disjoint lifetimes use in turn. A block grows to fit whichever value
/// holds it, so an assignment of values to blocks stays valid when shapes change.
class Arena {
 public:
  struct Block {
    /// Makes room for its holder, with some to spare if that has outgrown it before.
    std::byte* fit(size_t bytes) {
      if (bytes > buffer.capacity()) buffer.reserve(bytes + std::min(bytes, buffer.capacity()) / 4);
      return buffer.data();
    }

    Buffer buffer{0};
    int holders = 0;
  };

  /// A block that nobody holds, for about `bytes`.
  Block& acquire(size_t bytes);
  void release(Block& block);

  /// Starts over: forget() all holders, count them anew, and then collect() the free blocks.
  void forget();
  void collect();
  /// Empties every block. They stay assigned, and grow again when they are used.
  void free_memory();

 private:
  std::deque<Block> blocks_;
  /// By capacity, and among equals with the most recently used last, as it is still in cache.
  std::vector<Block*> free_;
};

}  // namespace onnxrun
