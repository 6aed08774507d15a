#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/kernels/conv/filters.hpp"
#include "ops/kernels/conv/pipeline.hpp"
#include "ops/kernels/conv/stencil.hpp"

namespace onnxrun {

/// A planned float convolution of channels-last images, of any rank. The output is not empty.
class Convolution {
 public:
  /// `leaky` is whether the operands will have a slope, which depthwise filters do not take.
  Convolution(const Filters& filters, size_t batch, const Window& window, WeightTraits traits,
              bool leaky, size_t threads);

  /// Tells apart the forms of derived weights; 0 if the packed filters serve as they are.
  int64_t weights_format() const;
  size_t derived_size() const { return weights_format() == 0 ? 0 : plan_.weights_size(); }
  void derive(const float* packed, float* derived) const {
    derive_weights(plan_, window_, packed, derived);
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  void run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const;

  /// Whether run() must be told of non-finite filters, which alone can tell how padding is treated.
  bool needs_finite_filters(Padding padding) const;

 private:
  void run_depthwise(ConvOperands operands, std::byte* scratch, ThreadPool& pool) const;
  void run_pointwise(const ConvOperands& operands, ThreadPool& pool) const;

  Window window_;
  size_t pixels_;
  ConvPlan plan_;
  size_t scratch_bytes_ = 0;
  std::optional<Stencil> depthwise_;
  // Depthwise filters with several outputs each read their own copy of the channel.
  size_t copies_bytes_ = 0;
  std::optional<ConvPipeline> pipeline_;
};

}  // namespace onnxrun
