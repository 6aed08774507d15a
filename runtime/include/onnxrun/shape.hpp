#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "onnxrun/error.hpp"

namespace onnxrun {

inline constexpr size_t kMaxRank = 16;

/// The dimensions of a tensor, or any other list with an integer per axis. Never allocates.
class ONNXRUN_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);
  static Shape filled(size_t rank, int64_t value);

  size_t size() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  int64_t* begin() { return dims_.data(); }
  int64_t* end() { return begin() + rank_; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return begin() + rank_; }
  int64_t& operator[](size_t axis) { return dims_[axis]; }
  int64_t operator[](size_t axis) const { return dims_[axis]; }
  int64_t& back() { return dims_[rank_ - 1]; }
  int64_t back() const { return dims_[rank_ - 1]; }

  void push_back(int64_t dim) { insert(rank_, dim); }
  void append(std::span<const int64_t> dims);
  void insert(size_t axis, int64_t dim);
  void erase(size_t axis);

  /// The axes [first, last), with both bounds clamped to the rank.
  Shape slice(size_t first, size_t last = kMaxRank) const;
  /// The product of the axes [first, last). Throws if one is negative or the product overflows.
  int64_t elements(size_t first = 0, size_t last = kMaxRank) const;

  bool operator==(const Shape& other) const;

 private:
  size_t rank_ = 0;
  std::array<int64_t, kMaxRank> dims_{};
};

/// For example "[2,3]".
ONNXRUN_API std::string to_string(std::span<const int64_t> dims);

}  // namespace onnxrun
