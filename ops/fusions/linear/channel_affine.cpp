#include "ops/fusions/linear/channel_affine.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/values/convert.hpp"

namespace onnxrun {

ChannelAffine::ChannelAffine(Editor& editor, ValueId value, const Channels& channels)
    : value(value),
      editor_(editor),
      channels_(channels),
      scales_(channels.count, 1),
      shifts_(channels.count, 0) {}

// Each list is empty, or has one element, or one for each channel.
void ChannelAffine::apply(const std::vector<double>& scales, const std::vector<double>& shifts) {
  for (size_t channel = 0; channel < scales_.size(); ++channel) {
    const double scale = scales.empty() ? 1 : scales[channel % scales.size()];
    scales_[channel] *= scale;
    shifts_[channel] =
        shifts_[channel] * scale + (shifts.empty() ? 0 : shifts[channel % shifts.size()]);
  }
  shifted_ = shifted_ || !shifts.empty();
}

bool ChannelAffine::apply_if_moderate(const std::vector<double>& scales,
                                      const std::vector<double>& shifts) {
  // Weights scaled far out of their range would overflow or vanish where the results do not.
  const auto is_moderate_scale = [](double x) {
    return x == 0 || (std::abs(x) > 1e-24 && std::abs(x) < 1e12);
  };
  // A larger shift may be there to round, or to swamp: (x + 2^23) - 2^23 is not x.
  const auto is_moderate_shift = [](double x) { return std::abs(x) < 1e4; };
  ChannelAffine next = *this;
  next.apply(scales, shifts);
  if (!std::ranges::all_of(next.scales_, is_moderate_scale) ||
      !std::ranges::all_of(shifts_, is_moderate_shift) ||
      !std::ranges::all_of(next.shifts_, is_moderate_shift)) {
    return false;
  }
  apply(scales, shifts);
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
  const Shape* shape = editor_.shape(value);
  const bool infers = node.attributes.integer_or("training_mode", 0) == 0 &&
                      node.attributes.integer_or("is_test", 1) != 0 &&
                      std::ranges::count(node.outputs, kNoValue) + 1 == node.outputs.size();
  if (!infers || node.inputs[0] != value || !shape || shape->size() != channels_.trailing + 2)
    return false;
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
  return apply_if_moderate(scales, shifts);
}

bool ChannelAffine::absorb(const Node& node) {
  const bool absorbed =
      node.op == "BatchNormalization" ? absorb_normalization(node) : absorb_arithmetic(node);
  if (absorbed) value = node.outputs[0];
  return absorbed;
}

bool ChannelAffine::absorb_arithmetic(const Node& node) {
  const Tensor* constant =
      editor_.graph().constant(channel_operand(editor_, &node, value, channels_));
  if (constant == nullptr) return false;
  std::vector<double> numbers = to_reals(*constant);
  for (double& x : numbers) x = node.op == "Sub" ? -x : node.op == "Div" ? 1 / x : x;
  const bool is_shift = node.op == "Add" || node.op == "Sub";
  return is_shift ? apply_if_moderate({}, numbers) : apply_if_moderate(numbers, {});
}

void ChannelAffine::absorb_readers(bool may_scale) {
  while (const Node* reader = editor_.only_reader(value)) {
    if ((!may_scale && reader->op != "Add") || !absorb(*reader)) return;
  }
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
