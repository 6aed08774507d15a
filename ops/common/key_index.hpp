#pragma once

#include <cstdint>
#include <vector>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// Finds numbers or strings in a fixed list. Of equal keys the last counts, and NaN equals NaN.
class KeyIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  /// Shares the keys' elements.
  explicit KeyIndex(Tensor keys);

  size_t size() const { return keys_.size(); }
  /// Throws unless elements of this type can be looked up: integers among integers, floats among
  /// floats, strings among strings.
  void check_type(DType dtype) const;
  /// Writes the position of each element among the keys, or kAbsent.
  void find(DType dtype, const void* elements, size_t count, int32_t* positions) const;
  int32_t find(int64_t integer) const;

 private:
  struct Slot {
    uint64_t code = 0;
    int32_t position = kAbsent;
  };
  /// The slot that holds a key, or else the empty one where it belongs. `text` is null for numbers.
  size_t slot_of(uint64_t code, const std::string* text) const;

  Tensor keys_;
  int shift_;
  std::vector<Slot> slots_;
};

}  // namespace onnxrun
