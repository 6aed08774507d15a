// Allows Winograd's method for filters that were learned. Those that someone designed count, blur
// or find edges, and what reads their result relies on a direct sum's zeros, signs and integers.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "ops/families/elementwise/cast.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/kernels/conv/leaks.hpp"

namespace onnxrun {
namespace {

// What has been seen of one output channel's filter, a kernel (one input's taps) at a time.
class FilterSurvey {
 public:
  // Reorders the kernel.
  void add(std::vector<float>& kernel) {
    double sum = 0;
    double magnitude = 0;
    for (float& weight : kernel) {
      has_positive_ |= weight > 0;
      has_negative_ |= weight < 0;
      sum += weight;
      weight = std::abs(weight);
      magnitude += weight;
      // Integers, and such fractions as 1/16, have exact products with integers.
      has_fine_weight_ |= weight * 256 != std::round(weight * 256);
    }
    std::ranges::sort(kernel);
    const size_t distinct = std::unique(kernel.begin(), kernel.end()) - kernel.begin();
    // A symmetric or antisymmetric kernel has each magnitude twice, but for its centre's.
    const bool is_symmetric = distinct <= (kernel.size() + 1) / 2;
    const bool is_derivative = std::abs(sum) <= 1e-5 * magnitude;
    has_irregular_kernel_ |= !is_symmetric && !is_derivative;
  }

  bool is_zero() const { return !has_positive_ && !has_negative_; }
  bool is_learned() const {
    return has_positive_ && has_negative_ && has_fine_weight_ && has_irregular_kernel_;
  }

 private:
  bool has_positive_ = false;
  bool has_negative_ = false;
  bool has_fine_weight_ = false;
  bool has_irregular_kernel_ = false;
};

// A learned filter shows it in its first kernel or two, so this reads few of the weights.
bool are_learned(const Tensor& weights, bool transposed, size_t groups) {
  const Shape& shape = weights.shape();
  const size_t inputs = transposed ? shape[0] / groups : shape[1];
  const size_t outputs = transposed ? shape[1] : shape[0] / groups;
  std::vector<float> kernel(shape.elements(2));
  const size_t bytes = kernel.size() * sizeof(float);
  for (size_t result = 0; result < groups * outputs; ++result) {
    FilterSurvey survey;
    for (size_t input = 0; input < inputs && !survey.is_learned(); ++input) {
      const size_t index = transposed
                               ? (result / outputs * inputs + input) * outputs + result % outputs
                               : result * inputs + input;
      std::memcpy(kernel.data(), weights.bytes() + index * bytes, bytes);
      survey.add(kernel);
    }
    if (!survey.is_learned() && !survey.is_zero()) return false;
  }
  return true;
}

}  // namespace

void allow_winograd(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    const bool transposed = node.op == "ConvTranspose";
    if ((!transposed && node.op != "Conv") || !computes_in_float(editor, node)) return;
    const Tensor* given = graph.peek(node.inputs[1]);
    const int64_t groups = node.attributes.integer_or("group", 1);
    if (given == nullptr || given->rank() < 3 || given->size() == 0 || groups < 1 ||
        given->shape().elements(2) == 1) {
      return;
    }
    const Tensor weights = given->dtype() == DType::float32
                               ? *given
                               : cast_tensor(*graph.constant(node.inputs[1]), DType::float32);
    if (all_finite(weights.bytes(), weights.size()) && are_learned(weights, transposed, groups))
      node.attributes.set({"winograd", 1});
  });
}

}  // namespace onnxrun
