#include "ops/kernels/recurrence.hpp"

#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/quantized/quantize.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/recurrence.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/register_tile-inl.hpp"

#ifndef ONNXRUN_RECURRENCE_ONCE
#define ONNXRUN_RECURRENCE_ONCE
namespace onnxrun {
namespace {

/// Hidden units go in blocks of a vector's width. A block's weights are rows of [gates][lanes]:
/// the input bias and weights, the recurrent bias and weights, and the peepholes. So one product
/// yields all the gates of its units, and threads can share a step by blocks.
struct Blocking {
  Blocking(const RecurrentLayer& layer, int64_t lanes)
      : lanes(lanes),
        blocks(ceil_div(layer.hidden_size, lanes)),
        width(static_cast<int64_t>(layer.cell) * lanes),
        recurrent_offset((1 + layer.input_size) * width),
        peephole_offset(recurrent_offset + (1 + layer.hidden_size) * width),
        block_size(peephole_offset + width),
        state_size(layer.directions * layer.batch * blocks * lanes) {}

  int64_t lanes;
  int64_t blocks;
  int64_t width;
  int64_t recurrent_offset;
  int64_t peephole_offset;
  int64_t block_size;
  /// Of one [directions, batch, padded hidden] array. Scratch begins with kStateArrays of them.
  int64_t state_size;
  static constexpr int64_t kStateArrays = 4;
};

/// A GRU whose reset gate comes before the recurrent product needs all the gates of a step first.
/// Its recurrent weights are two matrices: the gates', then the candidate's.
bool has_two_phases(const RecurrentLayer& layer) {
  return layer.cell == Cell::gru && !layer.linear_before_reset;
}

double activate_rare(const GateActivation& activation, double x) {
  using Kind = GateActivation::Kind;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::softsign: return x / (1 + std::abs(x));
    case Kind::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Kind::leaky_relu: return x >= 0 ? x : alpha * x;
    case Kind::thresholded_relu: return x >= alpha ? x : 0;
    case Kind::elu: return x >= 0 ? x : alpha * std::expm1(x);
    case Kind::affine: return alpha * x + beta;
    case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
    default: return std::clamp(alpha * x + beta, 0.0, 1.0);
  }
}

}  // namespace
}  // namespace onnxrun
#endif

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = kHas32Registers ? 4 : 3;

/// out = bias + a * weights, where `weights` has the bias as its first row. The rows of `out` are
/// `width` apart.
template <class T, int kRows, int kGates>
[[gnu::flatten]] HWY_NOINLINE void multiply_rows(const T* a, int64_t rows, int64_t a_stride,
                                                 const T* weights, int64_t width, int64_t depth,
                                                 T* out) {
  RegisterTile<T, kRows, kGates> tile;
  tile.each([&](auto& sum, int, int64_t column) { sum = hn::Load(tile.d, weights + column); });
  constexpr int64_t kStride = kGates * kLanesOf<T>;
  weights += kStride;
  if constexpr (kRows * kGates <= 2) {
    // So few sums would wait on their own latency.
    RegisterTile<T, 1, kGates> odd;
    odd.each([&](auto& sum, int, int64_t) { sum = hn::Zero(odd.d); });
    for (; depth >= 2; depth -= 2, a += 2, weights += 2 * kStride) {
      tile.add_product(a, 1, 0, 1, weights, kStride, 1);
      odd.add_product(a + 1, 1, 0, 1, weights + kStride, kStride, 1);
    }
    tile.each([&](auto& sum, int, int64_t column) {
      sum = hn::Add(sum, odd.sums[0][column / kLanesOf<T>]);
    });
  }
  tile.add_product(a, rows, a_stride, 1, weights, kStride, depth);
  tile.each([&](auto& sum, int row, int64_t column) {
    if (row < rows) hn::Store(sum, tile.d, out + row * width + column);
  });
}

template <class T>
HWY_NOINLINE VectorOf<T> activate_other(const GateActivation& activation, VectorOf<T> x) {
  if (activation.kind == GateActivation::Kind::relu) {
    return hn::IfThenZeroElse(hn::Lt(x, splat<T>(0)), x);
  }
  const hn::ScalableTag<T> d;
  HWY_ALIGN T lanes[kLanesOf<T>];
  hn::Store(x, d, lanes);
  for (T& lane : lanes) lane = static_cast<T>(activate_rare(activation, lane));
  return hn::Load(d, lanes);
}

template <class T>
class Recurrence {
 public:
  Recurrence(const RecurrentLayer& layer, const RecurrentData<T>& data, ThreadPool& pool)
      : layer_(layer),
        data_(data),
        pool_(pool),
        layout_(layer, kLanes),
        padded_(layout_.blocks * kLanes),
        side_(data.scratch + 2 * layout_.state_size),
        altered_(side_ + layout_.state_size),
        projected_(altered_ + layout_.state_size) {}

  void run() {
    load_state(data_.initial[0], hidden(0));
    if (layer_.cell == Cell::lstm) load_state(data_.initial[1], side_);
    project_inputs();

    // Two tiny directions go in lockstep, so that each hides the other's latency.
    const int64_t directions = layer_.directions;
    const double step_cost = layout_.blocks * cost(layer_.batch, layer_.hidden_size);
    if (directions == 1 || step_cost < kTinyStepNanoseconds) {
      sweep(0, directions, step_cost >= kTinyStepNanoseconds);
    } else if (pool_.threads() == 2) {
      pool_.for_ranges(2, step_cost * layer_.steps, [&](size_t first, size_t last, size_t) {
        for (size_t i = first; i < last; ++i) sweep(i, i + 1, false);
      });
    } else {
      for (const int64_t direction : {0, 1}) sweep(direction, direction + 1, true);
    }

    store_state(hidden(layer_.steps), data_.final[0]);
    store_state(side_, data_.final[1]);
  }

 private:
  using Vector = VectorOf<T>;
  static constexpr hn::ScalableTag<T> d{};
  static constexpr int64_t kLanes = kLanesOf<T>;
  static constexpr double kTinyStepNanoseconds = 100;
  enum class Phase : uint8_t { whole, gates, candidate };

  double cost(int64_t rows, int64_t depth) const {
    return static_cast<double>(rows + 1) * (10 + 0.008 * depth * layout_.width);
  }
  /// The state before a step. Two arrays take turns.
  T* hidden(int64_t step) const { return data_.scratch + (step & 1) * layout_.state_size; }

  template <class Visit>
  void for_each_state_row(const Visit& visit) const {
    for (int64_t direction = 0; direction < layer_.directions; ++direction) {
      for (int64_t b = 0; b < layer_.batch; ++b) {
        const int64_t row = direction * layer_.batch + b;
        const int64_t outside = layer_.batch_first ? b * layer_.directions + direction : row;
        visit(row * padded_, outside * layer_.hidden_size, data_.lengths && data_.lengths[b] == 0);
      }
    }
  }
  /// An empty sequence has no state to report, so it yields zeros.
  void load_state(const T* source, T* state) const {
    for_each_state_row([&](int64_t inside, int64_t outside, bool empty) {
      Line<T>::row(layer_.hidden_size).each([&](auto at) {
        const Vector value = source && !empty ? at.load(source + outside) : hn::Zero(d);
        hn::Store(value, d, state + inside + at.offset);
      });
    });
  }
  void store_state(const T* state, T* target) const {
    if (!target) return;
    for_each_state_row([&](int64_t inside, int64_t outside, bool) {
      Line<T>::row(layer_.hidden_size).each([&](auto at) {
        at.store(hn::Load(d, state + inside + at.offset), target + outside);
      });
    });
  }

  HWY_INLINE void multiply(int64_t gates, const T* a, int64_t rows, int64_t a_stride,
                           const T* weights, int64_t depth, T* out) const {
    static constexpr std::array kOneRow{multiply_rows<T, 1, 1>, multiply_rows<T, 1, 2>,
                                        multiply_rows<T, 1, 3>, multiply_rows<T, 1, 4>};
    static constexpr std::array kManyRows{
        multiply_rows<T, kTileRows, 1>, multiply_rows<T, kTileRows, 2>,
        multiply_rows<T, kTileRows, 3>, multiply_rows<T, kTileRows, 4>};
    (rows == 1 ? kOneRow : kManyRows)[gates - 1](a, rows, a_stride, weights, layout_.width, depth,
                                                 out);
  }

  /// Fills [directions, blocks, rows of x, gates, lanes] ahead of the loop.
  void project_inputs() const {
    const int64_t rows = layer_.steps * layer_.batch;
    const int64_t depth = layer_.input_size;
    const auto project = [&](size_t first, size_t last, size_t) {
      for (size_t block = first; block < last; ++block) {
        for (int64_t row = 0; row < rows; row += kTileRows) {
          multiply(static_cast<int64_t>(layer_.cell), data_.x + row * depth,
                   std::min<int64_t>(kTileRows, rows - row), depth,
                   data_.packed_weights + block * layout_.block_size, depth,
                   projected_ + (block * rows + row) * layout_.width);
        }
      }
    };
    pool_.for_ranges(layer_.directions * layout_.blocks, 0.008 * (rows + 1) * depth * layout_.width,
                     project);
  }

  void quantize_state(int64_t direction, int64_t step) const {
    const int64_t count = layer_.batch * padded_;
    if constexpr (std::is_same_v<T, float>) {
      round_to_8_bits(hidden(step) + direction * count, altered_ + direction * count, count);
    }
  }

  void sweep(int64_t first_direction, int64_t last_direction, bool share_steps) const {
    const auto advance = [&](int64_t direction, int64_t step, Phase phase) {
      if (!share_steps) return step_blocks(direction, step, phase, 0, layout_.blocks);
      pool_.for_ranges(layout_.blocks, cost(layer_.batch, layer_.hidden_size),
                       [&](size_t first, size_t last, size_t) {
                         step_blocks(direction, step, phase, first, last);
                       });
    };
    const bool two_phases = has_two_phases(layer_);
    const auto step_cost =
        static_cast<size_t>(layout_.blocks * cost(layer_.batch, layer_.hidden_size));
    InterruptionMeter meter;
    for (int64_t step = 0; step < layer_.steps; ++step) {
      meter.spend(step_cost);
      for (int64_t direction = first_direction; direction < last_direction; ++direction) {
        if (layer_.quantize_state) quantize_state(direction, step);
        if (two_phases) advance(direction, step, Phase::gates);
        advance(direction, step, two_phases ? Phase::candidate : Phase::whole);
      }
    }
  }

  HWY_INLINE Vector activate(const GateActivation& activation, Vector x) const {
    if (activation.kind == GateActivation::Kind::sigmoid) return sigmoid(d, x);
    if (activation.kind == GateActivation::Kind::tanh) return tanh(d, x);
    return activate_other<T>(activation, x);
  }
  HWY_INLINE Vector gate(const GateActivation& activation, Vector x) const {
    if (layer_.clip != kInfinity<float>) {
      const Vector bound = splat<T>(layer_.clip);
      x = hn::IfThenElse(hn::Gt(hn::Abs(x), bound), hn::CopySign(bound, x), x);
    }
    return activate(activation, x);
  }

  /// One block of one row at one step.
  struct Units {
    HWY_INLINE Vector input(int gate) const { return hn::Load(d, from_input + gate * kLanes); }
    HWY_INLINE Vector state(int gate) const { return hn::Load(d, from_state + gate * kLanes); }
    HWY_INLINE Vector sum(int gate) const { return hn::Add(input(gate), state(gate)); }

    const T* from_input;
    const T* from_state;
    const T* peepholes;
    const GateActivation* activations;
    /// Their place in the state arrays.
    int64_t offset;
  };

  HWY_INLINE Vector lstm(const Units& units) const {
    const auto peek = [&](int index, Vector cell) {
      Vector x = units.sum(index);
      if (data_.has_peepholes) {
        x = hn::MulAdd(hn::Load(d, units.peepholes + index * kLanes), cell, x);
      }
      return gate(units.activations[0], x);
    };
    Vector cell = hn::Load(d, side_ + units.offset);
    const Vector input = peek(0, cell);
    const Vector forget = layer_.couple_gates ? hn::Sub(splat<T>(1), input) : peek(2, cell);
    cell = hn::MulAdd(input, gate(units.activations[1], units.sum(3)), hn::Mul(forget, cell));
    hn::Store(cell, d, side_ + units.offset);
    return hn::Mul(peek(1, cell), activate(units.activations[2], cell));
  }

  HWY_INLINE Vector gru(const Units& units, Phase phase, Vector previous) const {
    Vector update;
    Vector candidate;
    if (phase == Phase::candidate) {
      update = hn::Load(d, side_ + units.offset);
      candidate = units.sum(2);
    } else {
      const Vector reset = gate(units.activations[0], units.sum(1));
      update = gate(units.activations[0], units.sum(0));
      if (phase == Phase::gates) {
        hn::Store(update, d, side_ + units.offset);
        hn::Store(hn::Mul(reset, previous), d, altered_ + units.offset);
        return previous;
      }
      candidate = hn::MulAdd(reset, units.state(2), units.input(2));
    }
    candidate = gate(units.activations[1], candidate);
    return hn::MulAdd(hn::Sub(splat<T>(1), update), candidate, hn::Mul(update, previous));
  }

  [[gnu::flatten]] HWY_NOINLINE void step_blocks(int64_t direction, int64_t step, Phase phase,
                                                 int64_t first_block, int64_t last_block) const {
    const RecurrentLayer& layer = layer_;
    const int64_t width = layout_.width;
    const int64_t time = layer.reverse || direction == 1 ? layer.steps - 1 - step : step;
    const int64_t first_state = direction * layer.batch * padded_;
    const bool is_altered = phase == Phase::candidate || layer.quantize_state;
    const T* multiplied = (is_altered ? altered_ : hidden(step)) + first_state;
    const int64_t skipped = phase == Phase::candidate ? 2 * kLanes : 0;
    const int64_t gates = phase == Phase::gates ? 2 : (width - skipped) / kLanes;
    HWY_ALIGN T products[kTileRows * 4 * kLanes];

    for (int64_t i = first_block; i < last_block; ++i) {
      // Going back and forth, a step begins with the weights that are still in the cache.
      const int64_t block = (step & 1) != 0 ? first_block + last_block - 1 - i : i;
      const int64_t index = direction * layout_.blocks + block;
      const T* weights = data_.packed_weights + index * layout_.block_size;
      const Place<T, false> place{0, block * kLanes,
                                  std::min(kLanes, layer.hidden_size - block * kLanes)};
      for (int64_t b = 0, row = kTileRows; b < layer.batch; ++b, ++row) {
        if (row == kTileRows) {
          row = 0;
          multiply(gates, multiplied + b * padded_, std::min<int64_t>(kTileRows, layer.batch - b),
                   padded_, weights + layout_.recurrent_offset + skipped * (1 + layer.hidden_size),
                   layer.hidden_size, products + skipped);
        }
        const int64_t x_row = layer.batch_first ? b * layer.steps + time : time * layer.batch + b;
        const Units units{projected_ + (index * layer.steps * layer.batch + x_row) * width,
                          products + row * width, weights + layout_.peephole_offset,
                          layer.activations[direction].data(),
                          first_state + b * padded_ + place.offset};
        const bool active = !data_.lengths || time < data_.lengths[b];
        Vector state = hn::Load(d, hidden(step) + units.offset);
        if (active) {
          state = layer.cell == Cell::lstm  ? lstm(units)
                  : layer.cell == Cell::gru ? gru(units, phase, state)
                                            : gate(units.activations[0], units.sum(0));
        }
        hn::Store(state, d, hidden(step + 1) + units.offset);
        if (!data_.y) continue;
        const int64_t y_row = layer.batch_first
                                  ? x_row * layer.directions + direction
                                  : (time * layer.directions + direction) * layer.batch + b;
        place.store(active ? state : hn::Zero(d), data_.y + y_row * layer.hidden_size);
      }
    }
  }

  const RecurrentLayer layer_;
  const RecurrentData<T> data_;
  ThreadPool& pool_;
  const Blocking layout_;
  const int64_t padded_;
  /// An LSTM's cell state, or a GRU's update gate between two phases.
  T* const side_;
  /// What the recurrent product reads in place of the state: that state reset, or quantised.
  T* const altered_;
  T* const projected_;
};

void recur_floats(const RecurrentLayer& layer, const RecurrentData<float>& data, ThreadPool& pool) {
  Recurrence<float>(layer, data, pool).run();
}
int64_t float_lanes() { return kFloatLanes; }

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

// float64 is rare, so it is compiled for the baseline instruction set alone.
template <class T>
Blocking blocking(const RecurrentLayer& layer) {
  return {layer, std::is_same_v<T, float> ? ONNXRUN_DISPATCH(float_lanes)()
                                          : HWY_STATIC_DISPATCH(kLanesOf) < double > };
}

}  // namespace

template <class T>
size_t RecurrentKernel<T>::packed_size(const RecurrentLayer& layer) {
  const Blocking layout = blocking<T>(layer);
  return layer.directions * layout.blocks * layout.block_size;
}

template <class T>
size_t RecurrentKernel<T>::scratch_size(const RecurrentLayer& layer) {
  const Blocking layout = blocking<T>(layer);
  const Shape projected{layer.directions, layout.blocks, layer.steps, layer.batch, layout.width};
  return checked_product(projected.elements()) +
         checked_product(Blocking::kStateArrays, layout.state_size);
}

template <class T>
void RecurrentKernel<T>::pack(const RecurrentLayer& layer, const RecurrentWeights<T>& weights,
                              T* packed) {
  const Blocking layout = blocking<T>(layer);
  const auto gates = static_cast<int64_t>(layer.cell);
  const int64_t hidden = layer.hidden_size;
  std::fill_n(packed, packed_size(layer), T{0});
  for (int64_t index = 0; index < layer.directions * layout.blocks; ++index) {
    const int64_t direction = index / layout.blocks;
    const int64_t first_unit = index % layout.blocks * layout.lanes;
    const int64_t units = std::min(layout.lanes, hidden - first_unit);
    for (int64_t gate = 0; gate < gates; ++gate) {
      // Moves this gate's units from a matrix whose rows for this direction begin at `first_row`.
      const auto transpose = [&](const T* matrix, int64_t first_row, int64_t depth, int64_t to,
                                 int64_t width) {
        if (!matrix) return;
        const StridedCopy copy(kDTypeOf<T>, {units, depth}, {depth, 1}, {1, width});
        copy(matrix + (first_row + gate * hidden + first_unit) * depth,
             packed + index * layout.block_size + to);
      };
      const int64_t row = direction * gates * hidden;
      const int64_t column = gate * layout.lanes;
      transpose(weights.bias, 2 * row, 1, column, 0);
      transpose(weights.input, row, layer.input_size, layout.width + column, layout.width);
      const bool apart = has_two_phases(layer) && gate == 2;
      const int64_t width = has_two_phases(layer) ? (apart ? 1 : 2) * layout.lanes : layout.width;
      const int64_t start = layout.recurrent_offset + column * (apart ? 1 + hidden : 1);
      transpose(weights.bias, 2 * row + gates * hidden, 1, start, 0);
      transpose(weights.recurrent, row, hidden, start + width, width);
      if (gate < 3)
        transpose(weights.peepholes, direction * 3 * hidden, 1, layout.peephole_offset + column, 0);
    }
  }
}

template <class T>
void RecurrentKernel<T>::run(const RecurrentLayer& layer, const RecurrentData<T>& data,
                             ThreadPool& pool) {
  if constexpr (std::is_same_v<T, float>) {
    ONNXRUN_DISPATCH(recur_floats)(layer, data, pool);
  } else {
    HWY_STATIC_DISPATCH(Recurrence)<T>(layer, data, pool).run();
  }
}

template struct RecurrentKernel<float>;
template struct RecurrentKernel<double>;

}  // namespace onnxrun
#endif
