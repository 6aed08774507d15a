#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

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

  /// Tells apart the forms of derived weights; empty if the packed filters serve as they are.
  std::string weights_format() const;
  size_t derived_size() const;
  void derive(const float* packed, float* derived) const;

  size_t scratch_bytes() const { return scratch_bytes_; }
  void run(ConvOperands operands, std::byte* scratch, ThreadPool& pool) const;

  /// The estimated time of run() over that of a plain product of the windows, which a banded
  /// product must beat to be used instead; 0 if none can be. See convolve_in_bands().
  double share_of_direct_time() const;
  void run_in_bands(const PackedMatrix& filters, const ConvOperands& operands, float* scratch,
                    ThreadPool& pool) const;
  size_t pixels() const { return pixels_; }

  /// Whether run() must be told of non-finite filters, which alone can tell how padding is treated.
  bool needs_finite_filters(Padding padding) const;

 private:
  void run_depthwise(ConvOperands operands, std::byte* scratch, ThreadPool& pool) const;
  void run_pointwise(const ConvOperands& operands, ThreadPool& pool) const;

  bool is_trimmed() const { return plan_.filters.taps != given_filters_.taps; }
  bool is_transformed() const { return !plan_.method.is_direct() && !plan_.transforms_in_cache(); }
  /// Derived weights begin with the trimmed filters, if there are any.
  size_t trimmed_size() const { return is_trimmed() ? packed_size(plan_.filters) : 0; }

  Filters given_filters_;
  Window given_window_;
  size_t pixels_;
  // The box of taps that is kept, and the squeezed window of those alone.
  Shape first_tap_;
  Shape kept_taps_;
  Window window_;
  WeightTraits traits_;
  ConvPlan plan_;
  size_t scratch_bytes_ = 0;
  std::optional<Stencil> depthwise_;
  // Depthwise filters with several outputs each read their own copy of the channel.
  size_t copies_bytes_ = 0;
  std::optional<ConvPipeline> pipeline_;
};

}  // namespace onnxrun
