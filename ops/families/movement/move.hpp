#pragma once

// Operators that read their first input along nested strided loops say only what those loops are.
// One `prepare` turns them into a view or a copy, and a chain of them can be composed into one.

#include <optional>
#include <span>
#include <string_view>

#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

/// A dense result, and the loops over a dense source that yield its elements in order.
struct Move {
  Shape shape;
  /// An entry for each loop, outermost first.
  Shape counts;
  Shape strides;
  int64_t offset = 0;

  static Move reshaping(const Shape& shape) { return {shape, {shape.elements()}, {1}}; }
  static Move transposing(const Shape& from, const Shape& order);
  /// The loops that visit runs of `run` elements at `offsets`, which count runs, if those are
  /// regular enough. The shape is left to the caller, and so is room for one more loop.
  static std::optional<Move> through(std::span<const int64_t> offsets, int64_t run);

  /// This move and then `next` as one, if loops can express that.
  std::optional<Move> then(const Move& next) const;
};

/// What a move depends on.
struct Operands {
  const Node& node;
  /// The first input's.
  const Shape& shape;
  /// The elements of one of the other inputs.
  FunctionRef<const Tensor&(size_t input)> read;

  const Attributes& attributes() const { return node.attributes; }
  bool has_input(size_t input) const { return node.input(input) != kNoValue; }
  /// As read_list.
  Shape list(size_t input, std::string_view attribute = {}) const;
};

using Mover = Move (*)(const Operands& op);

/// Declares the first output as what `copy` makes of the first input: a view where nothing need
/// move. Returns the kernel.
Kernel copy_output(Prepare& op, const Shape& shape, const StridedCopy& copy);
Kernel move_output(Prepare& op, const Move& move);

Kernel prepare_move(Prepare& op);
template <Mover kMover>
inline constexpr Mover kMoverAddress = kMover;
/// The implementation, for a row, of the operator that `kMover` describes.
template <Mover kMover>
inline constexpr Implementation moved(prepare_move, &kMoverAddress<kMover>);

/// What describes a node's operator, or null if it is no such operator.
Mover mover_of(const Node& node);
/// Gather is one too when its indices are regular.
std::optional<Move> gather_move(const Operands& op);

}  // namespace onnxrun
