#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/families/movement/move.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// Checks indices along an axis of size `limit`, and makes the negative ones count from its end.
void resolve_indices(const Tensor& indices, int64_t limit, int64_t* positions);

/// The shape of what the tuples of indices in a node's second input pick from its first. The length
/// of a tuple must be known.
Shape picked_shape(const Infer& op, uint64_t batch_axes);

/// Turns a node's indices, its second input, into checked offsets into its data, the first. A
/// gather reads at those places and a scatter writes there.
class Locator {
 public:
  /// Every index replaces one coordinate of its own position.
  static Locator for_elements(const Prepare& op, size_t axis);
  /// The last axis of the indices lists the coordinates that follow the `batch_axes` shared ones.
  static Locator for_tuples(Prepare& op, uint64_t batch_axes);

  /// The shape of what a gather reads there.
  const Shape& shape() const { return shape_; }
  /// The number of places.
  int64_t count() const { return count_; }
  /// The number of adjacent elements at each place. Offsets count such runs.
  int64_t run() const { return run_; }

  /// Finds the places from `first` on.
  void locate(const std::byte* indices, int64_t first, std::span<int64_t> offsets) const;
  /// Reads the places [first, last) in one pass, where each is one number of `width` bytes, up
  /// to 8.
  void gather_numbers(const std::byte* indices, int64_t first, int64_t last, size_t width,
                      const void* data, void* target) const;
  /// Calls visit(first, offsets) for the places [first, last), in batches that stay in the cache.
  void for_batches(const std::byte* indices, int64_t first, int64_t last,
                   FunctionRef<void(int64_t, std::span<const int64_t>)> visit) const;

  /// The move that gathers the places, if the indices are constant and that regular.
  /// Exporters spell slices, and assignments to them, in this way.
  std::optional<Move> as_move(const Prepare& op) const;

 private:
  explicit Locator(const Prepare& op) : narrow_(op.dtype(1) == DType::int32) {}
  // Stores result_at(offset) for each place from `first` on.
  template <class Index, class Result, class Map>
  void map_as(const Index* indices, int64_t first, std::span<Result> results, Map result_at) const;
  template <class Result, class Map>
  void map(const std::byte* indices, int64_t first, std::span<Result> results, Map result_at) const;

  bool narrow_;
  Shape shape_;
  int64_t count_ = 0;
  int64_t run_ = 1;
  // An offset is the sum of one part from the place's position in `grid_`, and one from its tuple
  // of indices, each below its limit. The grid has two axes or more.
  Shape grid_;
  Shape grid_strides_;
  Shape limits_;
  Shape index_strides_;
};

}  // namespace onnxrun
