#include "runtime/api/carried_state.hpp"

#include <algorithm>
#include <optional>

namespace onnxrun {
namespace {

/// The size that the given inputs have along an axis of this name.
std::optional<int64_t> size_named(const std::string& name, std::span<const ValueInfo> infos,
                                  std::span<const Value> given) {
  for (size_t input = 0; !name.empty() && input < given.size(); ++input) {
    const auto& declared = infos[input].type.shape;
    if (!given[input].is_tensor() || !declared) continue;
    const size_t axis = std::ranges::find(*declared, name, &Dimension::name) - declared->begin();
    if (axis < std::min(declared->size(), given[input].shape().size())) {
      return given[input].shape()[axis];
    }
  }
  return std::nullopt;
}

/// Exporters name the axis that grows for the past, or give it another name in the output. They
/// may also make up a name for an output's batch axis.
bool grows(const std::vector<Dimension>& input, const ValueType& output, size_t axis) {
  const std::string& name = input[axis].name;
  if (name.find("past") != std::string::npos) return true;
  if (name.empty() || name.find("batch") != std::string::npos) return false;
  const bool comparable = output.shape && output.shape->size() == input.size();
  return comparable && (*output.shape)[axis].size < 0 && (*output.shape)[axis].name != name;
}

/// A merged decoder makes the encoder's cache for the first token. For the others it gives a
/// tensor with a batch of 0 in its place, and leaves it to the caller to keep the first.
bool is_placeholder(const Value& result, const Value& fed, const ValueType& type) {
  if (!result.is_tensor() || !fed.is_tensor() || !type.shape || type.shape->empty()) return false;
  return result.shape().size() == type.shape->size() && result.shape()[0] == 0 &&
         fed.shape()[0] > 0 && type.shape->front().name.find("batch") != std::string::npos;
}

}  // namespace

CarriedState::CarriedState(const CompiledModel& model, std::span<const StatePair> pairs,
                           Environment& environment)
    : model_(model), environment_(environment) {
  if (pairs.empty()) return;
  claims_.resize(model.outputs.size());
  inputs_.resize(model.inputs.size());
  entries_.reserve(pairs.size());
  for (const StatePair& pair : pairs) {
    const size_t output =
        std::ranges::find(model.outputs, pair.output, &ValueInfo::name) - model.outputs.begin();
    require(output < model.outputs.size(), ErrorCode::invalid_argument,
            "the model has no output named \"{}\"", pair.output);
    const auto input = model.input_positions.find(pair.input);
    require(input != model.input_positions.end(), ErrorCode::invalid_argument,
            "the model has no input named \"{}\"", pair.input);
    require(!claims_[output] &&
                std::ranges::find(entries_, input->second, &Entry::input) == entries_.end(),
            ErrorCode::invalid_argument, "\"{}\" or \"{}\" is in the state twice", pair.output,
            pair.input);
    claims_[output] = &entries_.emplace_back(Entry{output, input->second});
    // Overriding a default switches to another graph, which could not read an operator's layout.
    if (model.defaults.empty())
      environment.feedback.push_back({&model.graph, output, input->second});
  }
}

Value CarriedState::initial_value(const Entry& entry, std::span<const Value> given) const {
  const ValueInfo& info = model_.inputs[entry.input];
  if (info.has_default || info.type.kind == ValueType::Kind::optional) return {};
  if (info.type.kind == ValueType::Kind::sequence && !info.type.element.empty()) {
    return Value::sequence({}, info.type.element[0].dtype);
  }
  require(info.type.kind == ValueType::Kind::tensor && info.type.shape, ErrorCode::invalid_argument,
          "the state \"{}\" has no declared shape, so the first run must give it", info.name);
  const std::vector<Dimension>& declared = *info.type.shape;
  Shape shape;
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    const int64_t guess = grows(declared, model_.declared_outputs[entry.output].type, axis) ? 0 : 1;
    shape.push_back(declared[axis].size >= 0
                        ? declared[axis].size
                        : size_named(declared[axis].name, model_.inputs, given).value_or(guess));
  }
  return Tensor::zeros(info.type.dtype, shape);
}

std::span<const Value> CarriedState::complete(std::span<const Value> given) {
  if (entries_.empty()) return given;
  std::fill(std::ranges::copy(given, inputs_.begin()).out, inputs_.end(), Value());
  for (const Entry& entry : entries_) {
    Value& input = inputs_[entry.input];
    if (input.has_value()) continue;
    input = entry.current.has_value() ? entry.current : initial_value(entry, given);
  }
  return inputs_;
}

bool CarriedState::is_kept_by_operator(const Entry& entry) const {
  return !environment_.feedback.empty() &&
         environment_.feedback[&entry - entries_.data()].kept_by_operator;
}

bool CarriedState::claim(Frame& frame, size_t output) {
  Entry* entry = entries_.empty() ? nullptr : claims_[output];
  if (entry && !is_kept_by_operator(*entry)) frame.direct(output, entry->next);
  return entry != nullptr;
}

void CarriedState::advance(const Frame& frame) {
  for (Entry& entry : entries_) {
    const Value& result = frame.output(entry.output);
    const Value& fed = inputs_[entry.input];
    if (is_placeholder(result, fed, model_.inputs[entry.input].type)) {
      const bool is_held =
          entry.current.is_tensor() && entry.current.tensor().bytes() == fed.tensor().bytes();
      if (!is_held || entry.current.shape() != fed.shape()) entry.current = fed.clone();
    } else if (is_kept_by_operator(entry)) {
      // A branch that starts the cache afresh leaves a dense tensor in the arena.
      entry.current = result.is_tensor() && result.tensor().owns_data() ? result : result.clone();
      entry.next = Value();
    } else {
      std::swap(entry.current, entry.next);
    }
  }
  std::ranges::fill(inputs_, Value());
}

void CarriedState::reset() {
  for (Entry& entry : entries_) entry.current = Value();
}

}  // namespace onnxrun
