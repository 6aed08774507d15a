// If, Loop and SequenceMap.

#include <limits>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/control/body_shapes.hpp"
#include "ops/families/control/iteration.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

bool is_true(const Tensor& condition) {
  require(condition.size() == 1, "the condition must be one value, but has shape {}",
          condition.shape());
  return condition.data<bool>()[0];
}

// What holds for both branches.
void infer_branch(const Infer& op) {
  const Graph& one = op.body("then_branch");
  const Graph& other = op.body("else_branch");
  if (one.outputs.size() != op.output_count() || other.outputs.size() != op.output_count()) return;
  for (size_t output = 0; output < op.output_count(); ++output) {
    const Shape* a = one.shape(one.outputs[output]);
    const Shape* b = other.shape(other.outputs[output]);
    if (a == nullptr || b == nullptr || a->size() != b->size()) continue;
    Shape shape = *a;
    std::ranges::transform(*a, *b, shape.begin(), either);
    op.output(output, shape);
  }
}

Kernel branch(Prepare& op) {
  const auto* frames = op.state([&] {
    const auto frame_of = [&](const char* name) {
      check_body(op, op.attributes().graph(name), 0, op.output_count());
      return op.make_frame(op.attributes().graph(name));
    };
    return std::array{frame_of("else_branch"), frame_of("then_branch")};
  });
  return [frames](Run& run) { (*frames)[is_true(run.input(0)) ? 1 : 0]->run_for(run, 1); };
}

// The node's inputs are (trip limit, condition, carried...), the body's (trip, condition,
// carried...), and the body's outputs (condition, carried..., scanned...).
size_t count_carried(const Node& node) {
  return std::max<size_t>(node.inputs.size() - node.captures, 2) - 2;
}

bool has_own_input(const Node& node, size_t input) {
  return input + node.captures < node.inputs.size() && node.inputs[input] != kNoValue;
}

void infer_loop(const Infer& op) {
  const size_t carried = count_carried(op.node());
  BodyInputs inputs(2, Shape());
  for (size_t i = 2; i < 2 + carried; ++i) {
    inputs.push_back(op.has_rank(i) ? std::optional(op.shape(i)) : std::nullopt);
  }
  const Graph* body = infer_trips(op, std::move(inputs), {2, 1, carried});
  const bool is_counted = has_own_input(op.node(), 0) && !has_own_input(op.node(), 1);
  int64_t trips = is_counted ? integer_in(op, 0) : kUnknown;
  // A limit that is never meant to be reached is no size.
  if (is_known(trips)) trips = trips > INT32_MAX ? kUnknown : std::max<int64_t>(trips, 0);
  for (size_t output = carried; body != nullptr && output < op.output_count(); ++output) {
    state_stacked(op, output, body->shape(body->outputs[1 + output]), trips, 0);
  }
}

class Loop {
 public:
  explicit Loop(Prepare& op)
      : carried_count_(count_carried(op.node())),
        body_(op.make_frame(op.attributes().graph("body"))),
        stacks_(std::max(op.output_count(), carried_count_) - carried_count_) {
    check_body(op, body_->graph(), 2 + carried_count_, 1 + carried_count_ + stacks_.size());
  }

  void operator()(Run& run) {
    const auto has_own = [&](size_t input) { return has_own_input(run.node(), input); };
    const int64_t limit =
        has_own(0) ? to_integer(run.input(0)) : std::numeric_limits<int64_t>::max();
    bool goes_on = !has_own(1) || is_true(run.input(1));
    for (size_t i = 0; i < carried_count_; ++i) carried_.start(i, run.take(2 + i));
    for (Stack& stack : stacks_) stack.clear();

    int64_t trip = 0;
    const Value trip_value = Tensor::view(DType::int64, {}, &trip);
    const Value condition_value = Tensor::view(DType::boolean, {}, &goes_on);
    for (; trip < limit && goes_on; ++trip) {
      body_->bind(0, trip_value);
      body_->bind(1, condition_value);
      carried_.bind(*body_, 2);
      bind_captures(*body_, run);
      body_->run();
      for (size_t i = 0; i < stacks_.size(); ++i) {
        stacks_[i].push(*body_, body_->output(1 + carried_count_ + i).tensor());
      }
      // Given a trip count alone, it is a for loop, which ignores its body's condition.
      const bool condition = (has_own(0) && !has_own(1)) || is_true(body_->output(0).tensor());
      carried_.advance(*body_, 1);
      goes_on = condition;
    }
    if (trip == 0 && !stacks_.empty()) {
      std::vector<Value> inputs{trip_value, Tensor::view(DType::boolean, {}, nullptr)};
      for (size_t i = 0; i < carried_count_; ++i) inputs.push_back(carried_.peek(i));
      expect_items(stacks_, body_->graph(), 1 + carried_count_, inputs, run);
    }
    for (size_t i = 0; i < carried_count_; ++i) run.set(i, carried_.take(i));
    for (size_t i = 0; i < stacks_.size(); ++i) {
      run.set(carried_count_ + i, stacks_[i].view());
    }
  }

 private:
  size_t carried_count_;
  std::shared_ptr<Frame> body_;
  Carried carried_;
  std::vector<Stack> stacks_;
};

Kernel loop(Prepare& op) {
  return std::ref(*op.state([&] { return Loop(op); }));
}

void map_sequences(Frame& body, Run& run) {
  const size_t length = run.value(0).items().size();
  std::vector<std::vector<Value>> results(run.output_count());
  for (size_t item = 0; item < length; ++item) {
    for (size_t input = 0; input + run.node().captures < run.input_count(); ++input) {
      const Value& value = run.value(input);
      require(value.is_tensor() || value.items().size() == length,
              "input {} is a {}, but the first has {} items", input, describe(value), length);
      body.bind(input, value.is_tensor() ? value : value.items()[item]);
    }
    bind_captures(body, run);
    body.run();
    for (size_t output = 0; output < results.size(); ++output) {
      results[output].emplace_back(body.output(output).tensor().to_owned());
    }
  }
  for (size_t output = 0; output < results.size(); ++output) {
    const DType dtype = length == 0 ? body.graph().output_types[output].dtype : DType::undefined;
    run.set(output, Value::sequence(std::move(results[output]), dtype));
  }
}

Kernel sequence_map(Prepare& op) {
  const Graph& graph = op.attributes().graph("body");
  check_body(op, graph, op.input_count() - op.node().captures, op.output_count());
  Frame* body = op.state([&] { return op.make_frame(graph); })->get();
  return [body](Run& run) { map_sequences(*body, run); };
}

constexpr OpRow kRows[] = {
    {"If", {1, 11, 13, 16, 19, 21, 23, 24, 25}, branch, {.shape = infer_branch, .any_rank = true}},
    {"Loop", {1, 11, 13, 16, 19, 21, 23, 24, 25}, loop, {.shape = infer_loop, .any_rank = true}},
    {"SequenceMap", {17}, sequence_map},
};

}  // namespace

std::span<const OpRow> flow_ops() { return selected<kRows>(); }

}  // namespace onnxrun
