#include "ops/fusions/linear/channel_affine.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/values/convert.hpp"

namespace onnxrun {

ChannelAffine::ChannelAffine(Editor& editor, ValueId value, size_t channels, size_t trailing,
                             size_t rank)
    : value(value),
      editor_(editor),
      trailing_(trailing),
      rank_(rank),
      scales_(channels, 1),
      shifts_(channels, 0) {}

bool ChannelAffine::is_per_channel(const Shape& shape) const {
  if (rank_ != 0 && shape.size() > rank_) return false;
  const int64_t count = shape.elements();
  return count == 1 || (count == scales_.size() && shape.size() > trailing_ &&
                        shape[shape.size() - 1 - trailing_] == count);
}

// Each list is empty, or has one element, or one for each channel.
bool ChannelAffine::apply(const std::vector<double>& scales, const std::vector<double>& shifts) {
  // Weights scaled far out of their range would overflow where the results do not.
  constexpr double kMaxScale = 1e12;
  for (size_t channel = 0; !scales.empty() && channel < scales_.size(); ++channel) {
    if (!(std::abs(scales_[channel] * scales[channel % scales.size()]) < kMaxScale)) return false;
  }
  for (size_t channel = 0; channel < scales_.size(); ++channel) {
    const double scale = scales.empty() ? 1 : scales[channel % scales.size()];
    scales_[channel] *= scale;
    shifts_[channel] =
        shifts_[channel] * scale + (shifts.empty() ? 0 : shifts[channel % shifts.size()]);
  }
  shifted_ = shifted_ || !shifts.empty();
  return true;
}

void ChannelAffine::add(const Tensor& shifts, double factor) {
  std::vector<double> values = to_reals(shifts);
  for (double& shift : values) shift *= factor;
  apply({}, values);
}

void ChannelAffine::multiply(double factor) {
  for (double& scale : scales_) scale *= factor;
}

bool ChannelAffine::absorb_normalization(const Node& node) {
  const bool infers = node.attributes.integer_or("training_mode", 0) == 0 &&
                      node.attributes.integer_or("is_test", 1) != 0 &&
                      std::ranges::count(node.outputs, kNoValue) + 1 == node.outputs.size();
  if (!infers || node.inputs[0] != value || rank_ != trailing_ + 2) return false;
  std::vector<double> parameters[4];
  for (size_t i = 0; i < 4; ++i) {
    const Tensor* tensor = editor_.graph().constant(node.inputs[i + 1]);
    if (tensor == nullptr || tensor->rank() != 1 || tensor->size() != scales_.size()) return false;
    parameters[i] = to_reals(*tensor);
  }
  auto& [scales, shifts, means, variances] = parameters;
  const double epsilon = node.attributes.real("epsilon");
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    scales[channel] /= std::sqrt(variances[channel] + epsilon);
    shifts[channel] -= means[channel] * scales[channel];
  }
  return apply(scales, shifts);
}

bool ChannelAffine::absorb(const Node& node) {
  if (node.op == "BatchNormalization") {
    if (!absorb_normalization(node)) return false;
    value = node.outputs[0];
    return true;
  }
  const bool commutes = node.op == "Add" || node.op == "Mul";
  if ((!commutes && node.op != "Sub" && node.op != "Div") || node.version < 7) return false;
  const ValueId operand = node.inputs[commutes && node.inputs[1] == value ? 0 : 1];
  const Tensor* peeked = editor_.graph().peek(operand);
  if (peeked == nullptr || !is_per_channel(peeked->shape())) return false;
  const Tensor& constant = *editor_.graph().constant(operand);
  if (node.op == "Add" || node.op == "Sub") {
    add(constant, node.op == "Add" ? 1 : -1);
  } else {
    std::vector<double> scales = to_reals(constant);
    for (double& scale : scales) scale = node.op == "Mul" ? scale : 1 / scale;
    if (!apply(scales, {})) return false;
  }
  least_rank = std::max(least_rank, constant.rank());
  value = node.outputs[0];
  return true;
}

void ChannelAffine::absorb_readers() {
  const Node* reader = editor_.only_reader(value);
  while (reader != nullptr && absorb(*reader)) reader = editor_.only_reader(value);
}

std::vector<float> ChannelAffine::scales() const {
  if (std::ranges::count(scales_, 1.0) == scales_.size()) return {};
  return {scales_.begin(), scales_.end()};
}

std::vector<float> ChannelAffine::shifts() const {
  if (!shifted_) return {};
  return {shifts_.begin(), shifts_.end()};
}

}  // namespace onnxrun
