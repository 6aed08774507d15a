#include "ops/families/indexing/locator.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ops/common/axes.hpp"
#include "ops/common/dispatch.hpp"

namespace onnxrun {
namespace {

[[noreturn, gnu::noinline]] void refuse(int64_t index, int64_t limit) {
  fail("index {} is outside an axis of size {}", index, limit);
}

inline int64_t checked(int64_t index, int64_t limit) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(limit)) [[likely]]
    return index;
  if (index >= 0 || index < -limit) refuse(index, limit);
  return index + limit;
}

}  // namespace

void resolve_indices(const Tensor& indices, int64_t limit, int64_t* positions) {
  dispatch<int64_t, int32_t>(indices.dtype(), [&]<class Index>(Index) {
    for (const Index index : indices.data<Index>()) *positions++ = checked(index, limit);
  });
}

Locator Locator::for_elements(const Prepare& op, size_t axis) {
  const Shape& data = op.shape(0);
  const Shape& indices = op.shape(1);
  bool fits = indices.size() == data.size();
  for (size_t each = 0; fits && each < data.size(); ++each) {
    fits = each == axis || indices[each] <= data[each];
  }
  require(fits, "indices of shape {} do not fit data of shape {}", indices, data);
  Locator locator(op);
  locator.shape_ = indices;
  locator.count_ = indices.elements();
  locator.limits_ = {data[axis]};
  Shape strides = strides_of(data);
  locator.index_strides_ = {std::exchange(strides[axis], 0)};
  // Axes are merged where they can be, for a long innermost loop.

  for (size_t each = 0; each < data.size(); ++each) {
    if (indices[each] == 1) continue;
    if (!locator.grid_.empty() && locator.grid_strides_.back() == indices[each] * strides[each]) {
      locator.grid_.back() *= indices[each];
      locator.grid_strides_.back() = strides[each];
    } else {
      locator.grid_.push_back(indices[each]);
      locator.grid_strides_.push_back(strides[each]);
    }
  }
  while (locator.grid_.size() < 2) {
    locator.grid_.insert(0, 1);
    locator.grid_strides_.insert(0, 0);
  }
  return locator;
}

Shape picked_shape(const Infer& op, uint64_t batch_axes) {
  const Shape& data = op.shape(0);
  const Shape& indices = op.shape(1);
  require(batch_axes < std::min(data.size(), indices.size()) &&
              indices.back() <= data.size() - batch_axes &&
              may_equal(indices.slice(0, batch_axes), data.slice(0, batch_axes)),
          "indices of shape {} do not fit data of shape {} with {} batch axes", indices, data,
          static_cast<int64_t>(batch_axes));
  Shape shape = indices.slice(0, indices.size() - 1);
  shape.append(data.slice(batch_axes + indices.back()));
  return shape;
}

Locator Locator::for_tuples(Prepare& op, uint64_t batch_axes) {
  const Shape& data = op.shape(0);
  const Shape& indices = op.shape(1);
  Locator locator(op);
  locator.shape_ = picked_shape(op, batch_axes);
  const size_t end = batch_axes + indices.back();
  locator.count_ = indices.elements(0, indices.size() - 1);
  locator.run_ = data.elements(end);
  locator.grid_ = {data.elements(0, batch_axes), indices.elements(batch_axes, indices.size() - 1)};
  locator.grid_strides_ = {data.elements(batch_axes, end), 0};
  locator.limits_ = data.slice(batch_axes, end);
  locator.index_strides_ = strides_of(locator.limits_);
  return locator;
}

template <class Index, class Result, class Map>
void Locator::map_as(const Index* indices, int64_t first, std::span<Result> results,
                     Map result_at) const {
  if (results.empty()) return;
  const size_t tuple = limits_.size();
  const int64_t columns = grid_.back();
  const int64_t step = grid_strides_.back();
  indices += first * tuple;
  Result* result = results.data();
  Result* const end = result + results.size();
  int64_t rows_left = 0;
  int64_t row_start = 0;
  for (int64_t column = first % columns; result < end; column = 0) {
    if (rows_left-- > 0) {
      row_start += grid_strides_[grid_.size() - 2];
    } else {
      const int64_t rows = grid_[grid_.size() - 2];
      rows_left = rows - 1 - first / columns % rows;
      row_start = first == 0 ? 0 : offset_of(first - column, grid_, grid_strides_);
    }
    const int64_t count = std::min<int64_t>(columns - column, end - result);
    int64_t base = row_start + column * step;
    if (tuple == 1) {
      const int64_t limit = limits_[0];
      const int64_t stride = index_strides_[0];
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i, base += step) {
        result[i] = result_at(base + checked(indices[i], limit) * stride);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        int64_t sum = base;
        for (size_t j = 0; j < tuple; ++j) {
          sum += checked(indices[i * tuple + j], limits_[j]) * index_strides_[j];
        }
        result[i] = result_at(sum);
      }
    }
    indices += count * tuple;
    result += count;
    first += count;
  }
}

template <class Result, class Map>
void Locator::map(const std::byte* indices, int64_t first, std::span<Result> results,
                  Map result_at) const {
  if (narrow_) return map_as(reinterpret_cast<const int32_t*>(indices), first, results, result_at);
  map_as(reinterpret_cast<const int64_t*>(indices), first, results, result_at);
}

void Locator::locate(const std::byte* indices, int64_t first, std::span<int64_t> offsets) const {
  map(indices, first, offsets, [](int64_t offset) { return offset; });
}

void Locator::gather_numbers(const std::byte* indices, int64_t first, int64_t last, size_t width,
                             const void* data, void* target) const {
  const auto gather = [&]<class T>(const T* x) {
    T* y = static_cast<T*>(target);
    map(indices, first, std::span(y + first, y + last), [x](int64_t offset) { return x[offset]; });
  };
  if (width == 1) return gather(static_cast<const uint8_t*>(data));
  if (width == 2) return gather(static_cast<const uint16_t*>(data));
  if (width == 4) return gather(static_cast<const uint32_t*>(data));
  gather(static_cast<const uint64_t*>(data));
}

void Locator::for_batches(const std::byte* indices, int64_t first, int64_t last,
                          FunctionRef<void(int64_t, std::span<const int64_t>)> visit) const {
  std::array<int64_t, 512> batch;
  for (; first < last; first += std::ssize(batch)) {
    const auto offsets = std::span(batch).first(std::min<size_t>(batch.size(), last - first));
    locate(indices, first, offsets);
    visit(first, offsets);
  }
}

std::optional<Move> Locator::as_move(const Prepare& op) const {
  const Tensor* indices = op.constant(1);
  if (indices == nullptr || indices->size() == 0) return std::nullopt;
  std::vector<int64_t> offsets(count_);
  locate(indices->bytes(), 0, offsets);
  std::optional<Move> move = Move::through(offsets, run_);
  if (move) move->shape = shape_;
  return move;
}

}  // namespace onnxrun
