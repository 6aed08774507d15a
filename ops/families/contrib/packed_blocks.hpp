#pragma once

// Stacks of quantised matrices in the layout of compressed_gemm.hpp. Packing is a node of its own,
// so that constant folding does it at load time.

#include <string_view>

namespace onnxrun {

/// Takes the rows of `matrices` matrices as streams of "bits", float32 scales of shape [matrices,
/// rows] or [matrices, rows, blocks], and perhaps zero points, whose last axis is such a stream.
/// If the last block is shorter, "block" says how long the others are.
/// Gives [matrices, bytes], and as a list the arguments of its block_format().
inline constexpr std::string_view kPackBlocks = "onnxrun:PackBlocks";
/// GroupedMatMul with transB, whose weights are both of those: as input 1, and after the bias.
inline constexpr std::string_view kPackedGroupedMatMul = "onnxrun:PackedGroupedMatMul";

}  // namespace onnxrun
