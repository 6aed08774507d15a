// Local response normalisation: pooling across channels.

#include <cmath>

#include "ops/common/channels_last.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/pooling/fused.hpp"
#include "ops/kernels/conv/response_norm.hpp"

namespace onnxrun {
namespace {

ResponseNorm describe_norm(const Prepare& op, size_t channels) {
  const Attributes& attributes = op.attributes();
  const int64_t size = attributes.integer("size");
  require(size > 0, "size must be positive, not {}", size);
  return {.pixels = channels == 0 ? 0 : op.size(0) / channels,
          .channels = channels,
          .before = std::min<size_t>((size - 1) / 2, channels),
          .after = std::min<size_t>(size / 2, channels),
          .bias = attributes.real("bias"),
          .scale = attributes.real("alpha") / size,
          .power = attributes.real("beta")};
}

Kernel lrn(Prepare& op) {
  require(op.rank(0) >= 2, "the input {} needs a batch and a channel axis", op.shape(0));
  if (op.dtype(0) != DType::float64) return run_channels_last(op, kFusedLrn, op.attributes());
  const ResponseNorm norm = describe_norm(op, op.shape(0)[1]);
  const double scale = double{op.attributes().real("alpha")} / op.attributes().integer("size");
  op.output(0, DType::float64, op.shape(0));
  return [norm, scale, plane = op.shape(0).elements(2)](Run& run) {
    const auto* x = run.in<double>(0);
    for (size_t at = 0; at < run.size(0); ++at) {
      const size_t channel = at / plane % norm.channels;
      const size_t last = at + std::min(norm.after, norm.channels - 1 - channel) * plane;
      double sum = 0;
      for (size_t i = at - std::min(norm.before, channel) * plane; i <= last; i += plane)
        sum += x[i] * x[i];
      run.out<double>(0)[at] = x[at] / std::pow(norm.bias + scale * sum, double{norm.power});
    }
  };
}

Kernel fused_lrn(Prepare& op) {
  const ResponseNorm norm = describe_norm(op, op.shape(0).back());
  op.output(0, DType::float32, op.shape(0));
  op.allow_in_place(0, 0);
  return [norm, floats = norm.scratch_floats(op.threads())](Run& run) {
    norm.run(run.in<float>(0), run.out<float>(0), run.scratch<float>(floats), run.pool());
  };
}

constexpr OpRow kRows[] = {
    {"LRN", {1, 13}, lrn, kComputesLikeInput, "Transpose onnxrun:LRN"},
    {kFusedLrn, {1}, fused_lrn, kComputesLikeInput},
};

}  // namespace

std::span<const OpRow> lrn_ops() { return selected<kRows>(); }

}  // namespace onnxrun
