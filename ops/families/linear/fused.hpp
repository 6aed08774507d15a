#pragma once

// What the nodes that passes make of Conv, MatMul and Gemm have in common.

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "ops/families/elementwise/chain.hpp"
#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

/// A float32 Conv or ConvTranspose on channels-last images. It has the attributes of the former,
/// and: "transposed"; "winograd", if that method is allowed; "may_round", if int16 is;
/// "sizes_vary", unless the image's size is fixed; "filter_shape", if the weights are packed;
/// "slope", for a LeakyRelu on its input; and "offset" and "channels", if it writes only some
/// channels of its output.
inline constexpr std::string_view kFusedConv = "onnxrun:Conv";
/// A float32 product with a packed matrix of "depth" by "columns". Its input has "rank" axes, if
/// that is given.
inline constexpr std::string_view kFusedMatMul = "onnxrun:MatMul";

/// The element type of a tensor of panels tells their format.
inline constexpr std::array kPanelTypes{DType::float32, DType::float16, DType::bfloat16,
                                        DType::int16};
/// The matrix in a node's input, from its attributes "depth" and "columns", but for its address.
PackedMatrix packed_matrix(const Prepare& op, size_t input);
/// The matrix in these constant panels, with its balance if it may be paired.
PackedMatrix with_balance(Prepare& op, const Tensor& panels, PackedMatrix matrix);

/// The inputs of both.
enum FusedInput : uint8_t {
  kData,
  kWeights,
  kBias,
  /// Added to the result.
  kAddend,
  /// The output as the convolutions before have left it, for one that writes only some channels.
  kWhole,
  /// From here on, what the elementwise chain reads besides the result.
  kFirstOperand,
};

/// What happens to a result before it leaves the registers or the cache: the addend, a clamp to
/// the attributes "low" and "high", and the elementwise nodes in the graph "chain".
class Epilogue {
 public:
  /// Empty if the node's inputs do not suit an output of this shape, so that it must run unfused.
  static std::optional<Epilogue> plan(Prepare& op, const Shape& output);

  /// Call before each run. Returns what to call on finished blocks, which may be nothing. It lasts
  /// until the epilogue is moved.
  FunctionRef<void(const Block&, size_t)> begin(Run& run);
  void operator()(const Block& block, size_t thread) const;

  Clamp clamp;

 private:
  std::optional<Chain> chain_;
  size_t width_ = 0;
  size_t offset_ = 0;
  float* output_ = nullptr;
  std::array<const void*, kMaxChainInputs> inputs_{};
};

}  // namespace onnxrun
