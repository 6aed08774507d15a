#pragma once

// The time loop of simple, GRU and LSTM layers, for float and double.

#include <array>
#include <cstdint>

#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// The value is the number of gates.
enum class Cell : uint8_t { simple = 1, gru = 3, lstm = 4 };

struct GateActivation {
  enum class Kind : uint8_t {
    sigmoid,
    tanh,
    relu,
    softsign,
    softplus,
    leaky_relu,
    thresholded_relu,
    elu,
    affine,
    scaled_tanh,
    hard_sigmoid,
  };
  Kind kind;
  float alpha = 0;
  float beta = 0;
};

struct RecurrentLayer {
  Cell cell;
  int64_t directions;
  int64_t input_size;
  int64_t hidden_size;
  int64_t steps;
  int64_t batch;
  /// Whether a lone direction goes from the last step to the first. The second of two always does.
  bool reverse;
  /// Whether the batch is the first axis of the inputs, outputs and states, instead of the second.
  bool batch_first;
  /// GRU: the reset gate scales the recurrent product, not the state that goes into it.
  bool linear_before_reset;
  /// LSTM: the forget gate is one less the input gate.
  bool couple_gates;
  /// LSTM in float: the state is rounded to 8 bits on its way into the recurrent product.
  bool quantize_state;
  /// The bound on what goes into a gate's activation; infinity for none.
  float clip;
  /// By direction.
  std::array<std::array<GateActivation, 3>, 2> activations;
};

template <class T>
struct RecurrentWeights {
  /// [directions, gates * hidden, input]; the gates are in the order zrh or iofc.
  const T* input;
  /// [directions, gates * hidden, hidden]
  const T* recurrent;
  /// [directions, 2 * gates * hidden], or null.
  const T* bias;
  /// [directions, 3 * hidden], or null.
  const T* peepholes;
};

/// All but `packed_weights`, `x` and `scratch` may be null.
template <class T>
struct RecurrentData {
  const T* packed_weights;
  bool has_peepholes;
  const T* x;
  const int32_t* lengths;
  /// The hidden state, then the cell state.
  std::array<const T*, 2> initial;
  std::array<T*, 2> final;
  T* y;
  T* scratch;
};

/// The sizes, in elements, of the aligned memory for packed weights and for scratch.
template <class T>
struct RecurrentKernel {
  static size_t packed_size(const RecurrentLayer& layer);
  static size_t scratch_size(const RecurrentLayer& layer);
  static void pack(const RecurrentLayer& layer, const RecurrentWeights<T>& weights, T* packed);
  static void run(const RecurrentLayer& layer, const RecurrentData<T>& data, ThreadPool& pool);
};

}  // namespace onnxrun
