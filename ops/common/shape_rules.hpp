#pragma once

// What the shape rules of several families share.

#include "runtime/graph/infer.hpp"
#include "runtime/graph/rules.hpp"

namespace onnxrun {

/// For an operator whose first output has its first input's shape.
inline constexpr Rules kLikeInput{.shape = like_input, .any_rank = true};
/// The same, where it is arithmetic.
inline constexpr Rules kComputesLikeInput{
    .shape = like_input, .role = Role::computes, .any_rank = true};

/// For an operator that works on each element of its first input, whatever the order of the axes.
inline constexpr Rules kEachElement{
    .shape = like_input, .axes = always<AxisRule{AxisRule::Kind::elementwise}>, .any_rank = true};

/// Rules::axes for a reduction, whose axes are the attribute "axis" or else a list.
AxisRule reduced_axes(const Node& node, const Graph& graph);
/// Rules::axes for Softmax and its kin, which before version 13 flatten around their axis.
AxisRule softmax_axes(const Node& node, const Graph& graph);

/// A shape of which only the rank is known.
Shape of_rank(size_t rank);
/// An input's shape, or of_rank(rank) if it is left out or of unknown rank. For an operator that
/// allows no other rank.
Shape shape_or(const Infer& op, size_t input, size_t rank);
/// The one integer in an input, or kUnknown.
int64_t integer_in(const Infer& op, size_t input);
/// [batch, channels, spatial...].
Shape nchw(int64_t batch, int64_t channels, const Shape& spatial);

}  // namespace onnxrun
