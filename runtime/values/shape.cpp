#include "onnxrun/shape.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/graph/sizes.hpp"
#include "runtime/values/strides.hpp"

namespace onnxrun {
namespace {

void check_rank(size_t rank) {
  require(rank <= kMaxRank, "a rank of {} exceeds the limit of {}", rank, kMaxRank);
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) { append(dims); }

Shape Shape::filled(size_t rank, int64_t value) {
  check_rank(rank);
  Shape shape;
  shape.rank_ = rank;
  std::ranges::fill(shape, value);
  return shape;
}

void Shape::append(std::span<const int64_t> dims) {
  check_rank(rank_ + dims.size());
  for (const int64_t dim : dims) dims_[rank_++] = dim;
}

void Shape::insert(size_t axis, int64_t dim) {
  check_rank(++rank_);
  std::copy_backward(begin() + axis, end() - 1, end());
  dims_[axis] = dim;
}

void Shape::erase(size_t axis) {
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --rank_;
}

Shape Shape::slice(size_t first, size_t last) const {
  last = std::min(last, rank_);
  return Shape(std::span(begin() + std::min(first, last), begin() + last));
}

int64_t Shape::elements(size_t first, size_t last) const {
  // The bound leaves room for byte counts. It holds for an empty tensor's other axes too, so that
  // no product of some of a tensor's dimensions can overflow.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t product = 1;
  bool empty = false;
  for (size_t axis = first; axis < std::min(last, rank_); ++axis) {
    require(dims_[axis] >= 0, "the shape {} has a negative dimension", *this);
    empty |= dims_[axis] == 0;
    const bool overflows =
        __builtin_mul_overflow(product, std::max<int64_t>(dims_[axis], 1), &product);
    require(!overflows && product <= kMaxElements, "the shape {} has too many elements", *this);
  }
  return empty ? 0 : product;
}

bool Shape::operator==(const Shape& other) const {
  if (rank_ != other.rank_) return false;
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (dims_[axis] != other.dims_[axis]) return false;
  }
  return true;
}

Shape strides_of(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

std::string to_string(std::span<const int64_t> dims) {
  std::string text = "[";
  for (const int64_t dim : dims) {
    const bool is_symbol = dim <= kUnknown && dim > 2 * kUnknown;
    text += (text.size() > 1 ? "," : "") + (is_symbol ? "?" : std::to_string(dim));
  }
  return text + "]";
}

}  // namespace onnxrun
