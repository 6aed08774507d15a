#pragma once

// The passes for convolution, pooling and matrix products, in the order that they run.

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// A constant matrix, or its transpose, as a PackedMatrix. `scales` is empty, or has a factor for
/// each column of the result.
ValueId pack_matrix(Editor& editor, ValueId value, bool transposed,
                    std::span<const float> scales = {});

/// Sets the attribute "winograd" on each Conv and ConvTranspose whose filters are finite and
/// learned.
void allow_winograd(Graph& graph, const Registry& registry);

/// Packs the weights of one MatMul or Gemm, if they are constant.
void pack_product(Editor& editor, const Node& node);

/// Packs the constant weights of Conv, ConvTranspose, MatMul and Gemm, with any scale and shift of
/// each output channel folded in. Convolutions become channels-last, between two Transposes.
void pack_weights(Graph& graph, const Registry& registry);

/// Gives the other operators of image networks forms that Transposes can cancel around.
void prefer_channels_last(Graph& graph, const Registry& registry);

/// Once Transposes have cancelled: has packed nodes take over a LeakyRelu before them, and a
/// residual sum and a Relu or Clip after them.
void fuse_epilogues(Graph& graph, const Registry& registry);

/// Once elementwise chains are fused: has packed nodes run the chain that follows them.
void fuse_chain_epilogues(Graph& graph, const Registry& registry);

/// Has convolutions write straight into their concatenation.
void concatenate_in_place(Graph& graph, const Registry& registry);

}  // namespace onnxrun
