// RNN, GRU and LSTM.

#include <limits>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/recurrence.hpp"
#include "runtime/values/weight_pages.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

/// What com.microsoft's DynamicQuantizeLSTM comes down to.
constexpr std::string_view kQuantizedStateLstm = "onnxrun:QuantizedStateLSTM";

struct NamedActivation {
  std::string_view name;
  /// How many of alpha and beta it takes.
  int parameters;
  GateActivation defaults;
};

using Kind = GateActivation::Kind;
constexpr NamedActivation kActivations[] = {
    {"sigmoid", 0, {Kind::sigmoid}},
    {"tanh", 0, {Kind::tanh}},
    {"relu", 0, {Kind::relu}},
    {"softsign", 0, {Kind::softsign}},
    {"softplus", 0, {Kind::softplus}},
    {"leakyrelu", 1, {Kind::leaky_relu, 0.01F}},
    {"thresholdedrelu", 1, {Kind::thresholded_relu, 1}},
    {"elu", 1, {Kind::elu, 1}},
    {"affine", 2, {Kind::affine, 1, 0}},
    {"scaledtanh", 2, {Kind::scaled_tanh, 1, 1}},
    {"hardsigmoid", 2, {Kind::hard_sigmoid, 0.2F, 0.5F}},
};

/// Exporters differ on capitals.
const NamedActivation& activation_named(std::string_view name) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (const NamedActivation& known : kActivations) {
    if (std::ranges::equal(name, known.name, {}, lower)) return known;
  }
  fail("\"{}\" is no activation of a recurrent layer", name);
}

void read_activations(const Attributes& attributes, RecurrentLayer& layer) {
  const Kind first = layer.cell == Cell::simple ? Kind::tanh : Kind::sigmoid;
  layer.activations.fill({{{first}, {Kind::tanh}, {Kind::tanh}}});
  const std::span<const std::string> names = attributes.texts("activations");
  if (names.empty()) return;

  const size_t each = layer.cell == Cell::simple ? 1 : layer.cell == Cell::gru ? 2 : 3;
  const size_t wanted = each * layer.directions;
  // RNN's default names two, whatever the direction.
  require(names.size() == wanted || names.size() == 2 * each, "{} activations are needed, not {}",
          wanted, names.size());
  std::span<const float> alphas = attributes.reals("activation_alpha");
  std::span<const float> betas = attributes.reals("activation_beta");
  const auto take = [](std::span<const float>& values, float& target) {
    if (values.empty()) return;
    target = values.front();
    values = values.subspan(1);
  };
  for (size_t i = 0; i < wanted; ++i) {
    const NamedActivation& named = activation_named(names[i]);
    GateActivation& activation = layer.activations[i / each][i % each] = named.defaults;
    if (named.parameters > 0) take(alphas, activation.alpha);
    if (named.parameters > 1) take(betas, activation.beta);
  }
}

RecurrentLayer describe_layer(const Infer& op, Cell cell) {
  const Attributes& attributes = op.attributes();
  const Shape x = shape_or(op, kX, 3);
  const Shape r = shape_or(op, kR, 3);
  require(x.size() == 3 && r.size() == 3, "X and R must have rank 3, but are {} and {}", x, r);
  // "foward" is the default of GRU-1.
  const size_t direction =
      attributes.text("direction") == "foward"
          ? 0
          : attributes.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t layout = attributes.integer_or("layout", 0);
  require(layout == 0 || layout == 1, "layout must be 0 or 1, not {}", layout);
  RecurrentLayer layer{
      .cell = cell,
      .directions = direction == 2 ? 2 : 1,
      .input_size = x[2],
      .hidden_size = attributes.integer_or("hidden_size", r[2]),
      .steps = x[layout],
      .batch = x[1 - layout],
      .reverse = direction == 1,
      .batch_first = layout == 1,
      .linear_before_reset = attributes.integer_or("linear_before_reset", 0) != 0,
      .couple_gates = attributes.integer_or("input_forget", 0) != 0,
      .quantize_state = op.node().op == kQuantizedStateLstm,
      .clip = attributes.real_or("clip", std::numeric_limits<float>::infinity()),
  };
  require(attributes.integer_or("hidden_size", 0) >= 0, "hidden_size must not be negative");
  require(layer.clip >= 0, "clip must not be negative");
  read_activations(attributes, layer);
  return layer;
}

void state_shapes(const Infer& op, const RecurrentLayer& layer) {
  const auto expect = [&](size_t input, std::string_view name, const Shape& shape) {
    if (!op.has_input(input) || !op.has_rank(input)) return;
    require(may_equal(op.shape(input), shape), "{} must be {}, not {}", name, shape,
            op.shape(input));
  };
  const int64_t directions = layer.directions;
  const int64_t hidden = layer.hidden_size;
  const auto times_hidden = [&](int64_t factor) { return count_of({factor, hidden}); };
  const int64_t gates = static_cast<int64_t>(layer.cell);
  const Shape state = layer.batch_first ? Shape{layer.batch, directions, hidden}
                                        : Shape{directions, layer.batch, hidden};
  expect(kR, "R", {directions, times_hidden(gates), hidden});
  expect(kW, "W", {directions, times_hidden(gates), layer.input_size});
  expect(kBias, "B", {directions, times_hidden(2 * gates)});
  expect(kLengths, "sequence_lens", {layer.batch});
  expect(kInitialHidden, "initial_h", state);
  expect(kInitialCell, "initial_c", state);
  expect(kPeepholes, "P", {directions, times_hidden(3)});

  Shape sequence = state;
  sequence.insert(layer.batch_first ? 1 : 0, layer.steps);
  op.output(0, op.dtype(kX), sequence);
  op.output(1, op.dtype(kX), state);
  op.output(2, op.dtype(kX), state);
}

/// Null unless all the weights are constants.
template <class T>
const T* pack_constant_weights(Prepare& op, const RecurrentLayer& layer) {
  for (const size_t input : {kW, kR, kBias, kPeepholes}) {
    if (op.has_input(input) && !op.constant(input)) return nullptr;
  }
  const auto elements = [&](size_t input) {
    return op.has_input(input) ? op.constant(input)->data<T>().data() : nullptr;
  };
  const auto pack = [&] {
    Tensor packed = allocate_weights(kDTypeOf<T>, RecurrentKernel<T>::packed_size(layer));
    RecurrentKernel<T>::pack(layer,
                             {elements(kW), elements(kR), elements(kBias), elements(kPeepholes)},
                             packed.data<T>().data());
    return packed;
  };
  const Tensor packed = op.packed(
      {op.constant(kW), op.constant(kR), op.constant(kBias), op.constant(kPeepholes)},
      layer.linear_before_reset ? "recurrent gates, linear before reset" : "recurrent gates", pack);
  return packed.data<T>().data();
}

template <class T>
Kernel recurrent_kernel(Prepare& op, const RecurrentLayer& layer) {
  const T* constant_weights = pack_constant_weights<T>(op, layer);
  const size_t weights_size = constant_weights ? 0 : RecurrentKernel<T>::packed_size(layer);
  const size_t scratch_size = RecurrentKernel<T>::scratch_size(layer);
  return [=](Run& run) {
    const int32_t* lengths = run.in<int32_t>(kLengths);
    for (int64_t b = 0; lengths && b < layer.batch; ++b) {
      require(lengths[b] >= 0 && lengths[b] <= layer.steps,
              "sequence_lens has {}, but the sequences have {} steps", lengths[b], layer.steps);
    }
    T* scratch = run.scratch<T>(weights_size + scratch_size);
    if (!constant_weights) {
      RecurrentKernel<T>::pack(
          layer, {run.in<T>(kW), run.in<T>(kR), run.in<T>(kBias), run.in<T>(kPeepholes)}, scratch);
    }
    const RecurrentData<T> data{
        .packed_weights = constant_weights ? constant_weights : scratch,
        .has_peepholes = run.has_input(kPeepholes),
        .x = run.in<T>(kX),
        .lengths = lengths,
        .initial = {run.in<T>(kInitialHidden), run.in<T>(kInitialCell)},
        .final = {run.out<T>(1), run.out<T>(2)},
        .y = run.out<T>(0),
        .scratch = scratch + weights_size,
    };
    RecurrentKernel<T>::run(layer, data, run.pool());
  };
}

template <Cell kCell>
void infer_recurrent(const Infer& op) {
  state_shapes(op, describe_layer(op, kCell));
}

template <Cell kCell>
Kernel recurrent(Prepare& op) {
  const RecurrentLayer layer = describe_layer(op, kCell);
  state_shapes(op, layer);
  op.count_flops(2.0 * layer.steps * layer.batch * (op.size(kW) + op.size(kR)));
  if (layer.batch == 0 || layer.hidden_size == 0) return {};
  return dispatch<float, double>(op.dtype(kX),
                                 [&]<class T>(T) { return recurrent_kernel<T>(op, layer); });
}

constexpr OpRow kRows[] = {
    {"RNN",
     {1, 7, 14, 22},
     widened<recurrent<Cell::simple>>,
     {.shape = infer_recurrent<Cell::simple>, .role = Role::computes, .any_rank = true}},
    {"GRU",
     {1, 3, 7, 14, 22},
     widened<recurrent<Cell::gru>>,
     {.shape = infer_recurrent<Cell::gru>, .role = Role::computes, .any_rank = true}},
    {"LSTM",
     {1, 7, 14, 22},
     widened<recurrent<Cell::lstm>>,
     {.shape = infer_recurrent<Cell::lstm>, .role = Role::computes, .any_rank = true}},
    {kQuantizedStateLstm,
     {1},
     recurrent<Cell::lstm>,
     {.shape = infer_recurrent<Cell::lstm>, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> recurrent_ops() { return selected<kRows>(); }

}  // namespace onnxrun
