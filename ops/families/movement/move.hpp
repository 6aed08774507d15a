#pragma once

// Operators that read their first input along nested strided loops say only what those loops are.
// One `prepare` turns them into a view or a copy, and a chain of them can be composed into one.

#include <optional>
#include <span>
#include <string_view>

#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// A dense result, and the loops over a dense source that yield its elements in order. While sizes
/// are unknown, only the shape means anything.
struct Move {
  Shape shape;
  /// An entry for each loop, outermost first.
  Shape counts;
  Shape strides;
  int64_t offset = 0;

  static Move reshaping(const Shape& shape) { return {shape, {count_of(shape)}, {1}}; }
  static Move transposing(const Shape& from, const Shape& order);
  /// The loops that visit runs of `run` elements at `offsets`, which count runs, if those are
  /// regular enough. The shape is left to the caller, and so is room for one more loop.
  static std::optional<Move> through(std::span<const int64_t> offsets, int64_t run);

  /// This move and then `next` as one, if loops can express that.
  std::optional<Move> then(const Move& next) const;
};

using Mover = Move (*)(const Infer& op);

/// Declares the first output as what `copy` makes of the first input: a view where nothing need
/// move. Returns the kernel.
Kernel copy_output(Prepare& op, const Shape& shape, const StridedCopy& copy);
Kernel move_output(Prepare& op, const Move& move);

/// The `prepare` of every move. With the attribute "hollow", which a pass gives to a node whose
/// result is only ever asked for its shape, nothing is moved.
Kernel prepare_move(Prepare& op);
/// The shape rule of every move, for inputs after the first that are lists of a known length.
void infer_move(const Infer& op);
/// The same, if the inputs `kRead` must be known in full.
template <size_t... kRead>
void infer_move_reading(const Infer& op) {
  if ((op.is_known(kRead) && ...)) infer_move(op);
}

template <Mover kMover>
inline constexpr Mover kMoverAddress = kMover;
/// The implementation, for a row, of the operator that `kMover` describes.
template <Mover kMover>
inline constexpr Implementation moved(prepare_move, &kMoverAddress<kMover>,
                                      {.shape = infer_move, .role = Role::moves});

/// What describes a node's operator, or null if it is no such operator.
Mover mover_of(const Node& node);
/// Gather is one too when its indices are regular.
std::optional<Move> gather_move(const Infer& op);

}  // namespace onnxrun
