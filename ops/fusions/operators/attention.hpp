#pragma once

// The nodes that ops/fusions/transformer/attention.cpp makes of attention that a model spells out.

#include <cstdint>
#include <string_view>

namespace onnxrun {

/// softmax(q * k * scale + masks) * v. Its attributes are the Softmax's "axis", "selects" if the
/// first mask's entries take the scores' place, and "hide_nan" if weights that are NaN count as 0.
inline constexpr std::string_view kFusedAttention = "onnxrun:Attention";
/// Concat(past, new) as a Cache. Besides the present, it yields the storage and the length of the
/// present within it, for a Slice that attention reads in place. With "widens", that storage is
/// float32.
inline constexpr std::string_view kAppendToCache = "onnxrun:AppendToCache";

namespace fused_attention {

/// Its inputs, after which come the factors and the arguments of moves that are not constant.
enum Input : uint8_t { kQ, kK, kV, kFirstMask, kMask };

/// The attribute "part" says which nodes of its body the kernel stands in for by its strides and
/// its scale: the moves that make an operand from the input kQ, kK or kV, and these.
enum Part : uint8_t { kTransposedResult = kV + 1, kScaledByFirstInput, kScaledBySecondInput };

}  // namespace fused_attention

}  // namespace onnxrun
