#include "ops/common/operator.hpp"
#include "ops/families/control/body_shapes.hpp"
#include "ops/families/control/iteration.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

// An entry of one of the lists that give an axis or a direction for each scanned value.
int64_t entry(const Node& node, const char* name, size_t index) {
  const std::span<const int64_t> list = node.attributes.integers(name);
  require(list.empty() || index < list.size(), "attribute \"{}\" has too few entries", name);
  return list.empty() ? 0 : list[index];
}

// A view of one position along the first axis.
Tensor item_of(const Tensor& tensor, int64_t position) {
  const size_t bytes = tensor.shape().elements(1) * size_of(tensor.dtype());
  return Tensor::view(tensor.dtype(), tensor.shape().slice(1), tensor.bytes() + position * bytes);
}

// Copies `source` to `target` with one axis moved, and reversed if asked.
void move_axis(const Tensor& source, size_t from, size_t to, bool reverse,
               FunctionRef<Tensor&(const Shape&)> make_target) {
  Shape shape = source.shape();
  Shape strides = strides_of(shape);
  const int64_t length = shape[from];
  const int64_t stride = strides[from];
  shape.erase(from);
  strides.erase(from);
  shape.insert(to, length);
  strides.insert(to, reverse ? -stride : stride);
  Tensor& target = make_target(shape);
  if (target.size() == 0) return;
  const int64_t start = reverse ? (length - 1) * stride : 0;
  StridedCopy::to_dense(source.dtype(), shape, strides, start)(source.bytes(), target.bytes());
}

size_t count_states(const Node& node) {
  const size_t inputs = node.inputs.size() - node.captures - (node.version < 9 ? 1 : 0);
  const int64_t scanned = node.attributes.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= inputs, "num_scan_inputs is {}, but there are {} inputs",
          scanned, inputs);
  return inputs - scanned;
}

void infer_scan(const Infer& op) {
  // Version 8 adds a batch axis to everything, and pads what it stacks.
  if (op.version() < 9) {
    op.body("body");
    return;
  }
  const Node& node = op.node();
  const size_t states = count_states(node);
  BodyInputs inputs(op.input_count() - node.captures);
  int64_t trips = kUnknown;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!op.has_rank(i)) continue;
    Shape& shape = inputs[i].emplace(op.shape(i));
    if (i < states) continue;
    const size_t axis = resolve_axis(entry(node, "scan_input_axes", i - states), shape.size());
    trips = fuller(shape[axis], trips);
    shape.erase(axis);
  }
  const Graph* body = infer_trips(op, std::move(inputs), {0, 0, states});
  for (size_t output = states; body != nullptr && output < op.output_count(); ++output) {
    state_stacked(op, output, body->shape(body->outputs[output]), trips,
                  entry(node, "scan_output_axes", output - states));
  }
}

// Stands for one position along the first `axes` axes of a tensor that may have none.
Value shape_of_item(const Tensor& tensor, size_t axes) {
  return Tensor::view(tensor.dtype(), tensor.shape().slice(axes), nullptr);
}

class Scan {
 public:
  explicit Scan(Prepare& op)
      : state_count_(count_states(op.node())), body_(op.make_frame(op.attributes().graph("body"))) {
    const size_t scanned = op.attributes().integer("num_scan_inputs");
    sources_.resize(scanned);
    reordered_.resize(scanned);
    stacks_.resize(std::max(op.output_count(), state_count_));
    check_body(op, body_->graph(), state_count_ + scanned, stacks_.size());
  }

  void operator()(Run& run) {
    for (Stack& stack : stacks_) stack.clear();
    if (run.version() < 9) return scan_batches(run);
    for (size_t i = 0; i < state_count_; ++i) states_.start(i, run.value(i));
    for (size_t i = 0; i < sources_.size(); ++i) {
      const Tensor& source = run.input(state_count_ + i);
      sources_[i] = axis_first(
          i, source, resolve_axis(entry(run.node(), "scan_input_axes", i), source.rank()));
    }
    scan(run, "scan_input_directions", sources_[0].shape()[0]);
    if (sources_[0].shape()[0] == 0) {
      std::vector<Value> inputs;
      for (size_t i = 0; i < state_count_; ++i) inputs.push_back(run.value(i));
      for (const Tensor& source : sources_) inputs.push_back(shape_of_item(source, 1));
      expect_items(std::span(stacks_).subspan(state_count_), body_->graph(), state_count_, inputs,
                   run);
    }
    for (size_t i = 0; i < state_count_; ++i) run.set(i, states_.take(i));
    for (size_t output = state_count_; output < stacks_.size(); ++output) {
      const Tensor stacked = stacks_[output].view();
      const size_t axis = resolve_axis(entry(run.node(), "scan_output_axes", output - state_count_),
                                       stacked.rank());
      move_axis(stacked, 0, axis,
                entry(run.node(), "scan_output_directions", output - state_count_) != 0,
                [&](const Shape& shape) -> Tensor& {
                  return run.allocate(output, stacked.dtype(), shape);
                });
    }
  }

 private:
  const Tensor& axis_first(size_t index, const Tensor& source, size_t axis) {
    if (axis == 0) return source;
    Tensor& copy = reordered_[index];
    move_axis(source, axis, 0, false, [&](const Shape& shape) -> Tensor& {
      if (copy.dtype() != source.dtype() || copy.shape() != shape)
        copy = Tensor(source.dtype(), shape);
      return copy;
    });
    return copy;
  }

  void scan(Run& run, const char* directions, int64_t length) {
    for (const Tensor& source : sources_) {
      require(source.shape()[0] == sources_[0].shape()[0],
              "the scanned inputs have lengths {} and {}", sources_[0].shape()[0],
              source.shape()[0]);
    }
    for (int64_t trip = 0; trip < length; ++trip) {
      states_.bind(*body_, 0);
      for (size_t i = 0; i < sources_.size(); ++i) {
        const int64_t position = entry(run.node(), directions, i) != 0 ? length - 1 - trip : trip;
        body_->bind(state_count_ + i, item_of(sources_[i], position));
      }
      bind_captures(*body_, run);
      body_->run();
      for (size_t output = state_count_; output < stacks_.size(); ++output) {
        stacks_[output].push(*body_, body_->output(output).tensor());
      }
      states_.advance(*body_, 0);
    }
  }

  // In version 8 every value has a batch axis first, and each batch may have a length of its own.
  void scan_batches(Run& run) {
    const Shape& first = run.shape(1 + state_count_);
    for (size_t i = 0; i < state_count_ + sources_.size(); ++i) {
      require(run.rank(1 + i) >= (i < state_count_ ? 1 : 2) && run.shape(1 + i)[0] == first[0],
              "input {} has shape {}, which lacks the batch or the sequence axis", 1 + i,
              run.shape(1 + i));
    }
    require(!run.has_input(0) || run.size(0) == first[0],
            "sequence_lens needs an entry for each batch");
    for (int64_t batch = 0; batch < first[0]; ++batch) {
      const int64_t length = run.has_input(0) ? run.in<int64_t>(0)[batch] : first[1];
      require(length >= std::min<int64_t>(first[1], 1) && length <= first[1],
              "sequence_lens has {}, but the sequences have length {}", length, first[1]);
      for (size_t i = 0; i < state_count_; ++i) states_.start(i, item_of(run.input(1 + i), batch));
      for (size_t i = 0; i < sources_.size(); ++i)
        sources_[i] = item_of(run.input(1 + state_count_ + i), batch);
      scan(run, "directions", length);
      for (size_t output = 0; output < stacks_.size(); ++output) {
        if (output < state_count_) stacks_[output].push(*body_, states_.take(output).tensor());
        if (output >= state_count_) stacks_[output].pad_to(*body_, (batch + 1) * first[1]);
      }
    }
    if (first.elements(0, 2) == 0) {
      std::vector<Value> inputs;
      for (size_t i = 0; i < state_count_ + sources_.size(); ++i) {
        inputs.push_back(shape_of_item(run.input(1 + i), i < state_count_ ? 1 : 2));
      }
      expect_items(stacks_, body_->graph(), 0, inputs, run);
    }
    for (size_t output = 0; output < stacks_.size(); ++output) {
      const Tensor stacked = stacks_[output].view();
      Shape shape = first.slice(0, output < state_count_ ? 1 : 2);
      shape.append(stacked.shape().slice(1));
      run.set(output, stacked.reshaped(shape));
    }
  }

  size_t state_count_;
  std::shared_ptr<Frame> body_;
  Carried states_;
  /// The scanned inputs with the scanned axis first, and the copies that this takes.
  std::vector<Tensor> sources_;
  std::vector<Tensor> reordered_;
  /// One for each output; only version 8 stacks its states.
  std::vector<Stack> stacks_;
};

Kernel scan(Prepare& op) {
  return std::ref(*op.state([&] { return Scan(op); }));
}

constexpr OpRow kRows[] = {
    {"Scan", {8, 9, 11, 16, 19, 21, 23, 24, 25}, scan, {.shape = infer_scan, .any_rank = true}}};

}  // namespace

std::span<const OpRow> scan_ops() { return selected<kRows>(); }

}  // namespace onnxrun
