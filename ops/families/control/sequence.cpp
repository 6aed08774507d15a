// Making, editing and reading sequences.

#include <vector>

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

// The position in an input, which may count from the back and reach up to `highest`. That is also
// the default.
size_t position(const Run& run, size_t input, size_t length, int64_t highest) {
  const int64_t given = run.has_input(input) ? to_integer(run.input(input)) : highest;
  const int64_t at = given < 0 ? given + static_cast<int64_t>(length) : given;
  require(at >= 0 && at <= highest, "position {} is outside a sequence of {}", given, length);
  return at;
}

void sequence_empty(Run& run) {
  const Attributes& attributes = run.attributes();
  const DType dtype = attributes.has("dtype") ? attributes.element_type("dtype") : DType::float32;
  run.set(0, Value::sequence({}, dtype));
}

void sequence_construct(Run& run) {
  std::vector<Value> items;
  items.reserve(run.input_count());
  for (size_t input = 0; input < run.input_count(); ++input) {
    items.emplace_back(run.input(input).to_owned());
  }
  run.set(0, Value::sequence(std::move(items), run.dtype(0)));
}

void sequence_insert(Run& run) {
  const size_t length = run.value(0).items().size();
  const size_t at = position(run, 2, length, static_cast<int64_t>(length));
  const DType dtype = run.dtype(1);
  require(run.dtype(0) == dtype || run.dtype(0) == DType::undefined,
          "cannot insert {} into a sequence of {}", dtype, run.dtype(0));
  Value sequence = length == 0 ? Value::sequence({}, dtype) : run.take(0);
  std::vector<Value>& items = sequence.edit_items();
  items.emplace(items.begin() + at, run.input(1).to_owned());
  run.set(0, std::move(sequence));
}

void sequence_erase(Run& run) {
  const size_t length = run.value(0).items().size();
  const size_t at = position(run, 1, length, static_cast<int64_t>(length) - 1);
  Value sequence = run.take(0);
  std::vector<Value>& items = sequence.edit_items();
  items.erase(items.begin() + at);
  run.set(0, std::move(sequence));
}

void sequence_at(Run& run) {
  const std::span<const Value> items = run.value(0).items();
  run.set(0, items[position(run, 1, items.size(), std::ssize(items) - 1)]);
}

void infer_length(const Infer& op) { op.output(0, DType::int64, {}); }

Kernel sequence_length(Prepare& op) {
  infer_length(op);
  return [](Run& run) { *run.out<int64_t>(0) = std::ssize(run.value(0).items()); };
}

constexpr OpRow kRows[] = {
    {"SequenceEmpty", {11}, sequence_empty},
    {"SequenceConstruct", {11}, sequence_construct},
    {"SequenceInsert", {11}, sequence_insert},
    {"SequenceErase", {11}, sequence_erase},
    {"SequenceAt", {11}, sequence_at},
    {"SequenceLength", {11}, sequence_length, {.shape = infer_length, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> sequence_ops() { return selected<kRows>(); }

}  // namespace onnxrun
