// LinearAttention, which carries a state of fixed size from token to token.

#include <cmath>

#include "ops/common/widened.hpp"
#include "ops/families/attention/heads.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/attention/sequence_mixing.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };
enum Output : size_t { kOutput, kPresent, kStates };

DType state_type(const Infer& op) { return op.dtype(op.has_input(kPast) ? kPast : kQuery); }

// States the outputs, and returns the shape of the state.
Shape state_outputs(const Infer& op) {
  const Attributes& attributes = op.attributes();
  const int64_t key_heads = attributes.integer("kv_num_heads");
  const int64_t value_heads = attributes.integer_or("v_num_heads", 0);
  Shape q = heads_shape(op.shape(kQuery), attributes.integer("q_num_heads"));
  const Shape v = heads_shape(op.shape(kValue), value_heads == 0 ? key_heads : value_heads);
  const Shape state{q[0], v[1], q[3], v[3]};
  q[1] = computed([](int64_t a, int64_t b) { return std::max(a, b); }, q[1], v[1]);
  op.output(kOutput, op.dtype(kQuery), attended_shape(q, v[3], 3));
  op.output(kPresent, state_type(op), state);
  op.output(kStates, state_type(op), {q[0], q[2], state[1], state[2], state[3]});
  return state;
}

void infer_linear_attention(const Infer& op) { state_outputs(op); }

class LinearAttention {
 public:
  explicit LinearAttention(Prepare& op) {
    const Attributes& attributes = op.attributes();
    for (const size_t input : {kQuery, kKey, kValue}) {
      require(op.rank(input) == 3 && op.shape(input).slice(0, 2) == op.shape(kQuery).slice(0, 2),
              "{} must be [batch,tokens,features] like the query", op.shape(input));
    }
    const int64_t value_heads = attributes.integer_or("v_num_heads", 0);
    q_ = Heads::of(op.shape(kQuery), attributes.integer("q_num_heads"));
    k_ = Heads::of(op.shape(kKey), attributes.integer("kv_num_heads"));
    v_ = Heads::of(op.shape(kValue), value_heads == 0 ? k_.heads : value_heads);
    require(q_.heads % k_.heads == 0 && v_.heads % k_.heads == 0 &&
                (value_heads == 0 || q_.heads == k_.heads),
            "{} query, {} key and {} value heads do not go together", q_.heads, k_.heads, v_.heads);
    require(q_.depth == k_.depth && k_.depth > 0 && v_.depth > 0,
            "query and key heads must have one positive width, and value heads a positive one");
    const float scale = attributes.real("scale");
    scale_ = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(k_.depth));

    const size_t rule =
        attributes.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
    decay_width_ = gate_width(op, kDecay, "decay", (rule & 1) != 0, k_.depth * v_.heads);
    beta_width_ = gate_width(op, kBeta, "beta", (rule & 2) != 0, 1);

    const Shape state = state_outputs(op);
    if (op.has_input(kPast)) {
      require(op.shape(kPast) == state, "past_state must be {}, not {}", state, op.shape(kPast));
    }
    const int64_t output_heads = std::max(q_.heads, v_.heads);
    y_ = Heads::of({q_.batch, q_.positions, output_heads * v_.depth}, output_heads);
  }

  void operator()(Run& run) const {
    const size_t each = round_up<size_t>(2 * k_.depth + v_.depth, kAlignment);
    const size_t state_size = k_.depth * v_.depth;
    float* scratch = run.scratch<float>(checked_product(each, run.pool().threads()));
    run.pool().for_ranges(q_.batch * v_.heads, 0.15 * (q_.positions + 1) * state_size,
                          [&](size_t first, size_t last, size_t thread) {
                            for (size_t i = first; i < last; ++i) {
                              scan(run, i / v_.heads, i % v_.heads, scratch + thread * each);
                            }
                          });
  }

 private:
  int64_t gate_width(const Prepare& op, size_t input, std::string_view name, bool needed,
                     int64_t other_width) const {
    require(op.has_input(input) == needed, "this update_rule takes {} {}", needed ? "a" : "no",
            name);
    if (!needed) return 0;
    const Shape by_head{q_.batch, q_.positions, v_.heads};
    const Shape other{q_.batch, q_.positions, other_width};
    require(op.shape(input) == by_head || op.shape(input) == other, "{} must be {} or {}, not {}",
            name, by_head, other, op.shape(input));
    return op.shape(input).back();
  }

  /// Takes one head's state through all the tokens.
  void scan(const Run& run, int64_t b, int64_t head, float* scratch) const {
    const int64_t rows = k_.depth;
    const int64_t columns = v_.depth;
    const int64_t size = rows * columns;
    float* keep = scratch;
    float* weights = keep + rows;
    float* update = weights + rows;
    const int64_t state_offset = (b * v_.heads + head) * size;
    float* state = run.out<float>(kPresent) + state_offset;
    if (const float* past = run.in<float>(kPast)) {
      std::copy_n(past + state_offset, size, state);
    } else {
      std::fill_n(state, size, 0.0F);
    }
    std::fill_n(keep, rows, 1.0F);

    for (int64_t t = 0; t < q_.positions; ++t) {
      const int64_t token = b * q_.positions + t;
      const float* key = run.in<float>(kKey) + k_.strides.at(b, head / (v_.heads / k_.heads), t);
      if (decay_width_ == v_.heads) {
        std::fill_n(keep, rows, std::exp(run.in<float>(kDecay)[token * decay_width_ + head]));
      } else if (decay_width_ > 0) {
        const float* decay = run.in<float>(kDecay) + token * decay_width_ + head * rows;
        std::transform(decay, decay + rows, keep, [](float x) { return std::exp(x); });
      }
      const float* value = run.in<float>(kValue) + v_.strides.at(b, head, t);
      if (beta_width_ > 0) {
        // The decay goes into the key here, which saves a pass over the state.
        for (int64_t i = 0; i < rows; ++i) weights[i] = -key[i] * keep[i];
        const float beta = run.in<float>(kBeta)[token * beta_width_ + head % beta_width_];
        sum_weighted_rows(weights, state, rows, columns, value, beta, update);
      }
      decay_and_add_outer(state, rows, columns, keep, key, beta_width_ > 0 ? update : value);

      const int64_t readers = y_.heads / v_.heads;
      for (int64_t out = head * readers; out < (head + 1) * readers; ++out) {
        const float* query =
            run.in<float>(kQuery) + q_.strides.at(b, out / (y_.heads / q_.heads), t);
        float* y = run.out<float>(kOutput) + y_.strides.at(b, out, t);
        sum_weighted_rows(query, state, rows, columns, nullptr, scale_, y);
      }
      if (float* states = run.out<float>(kStates)) {
        std::copy_n(state, size, states + (token * v_.heads + head) * size);
      }
    }
  }

  Heads q_{}, k_{}, v_{}, y_{};
  float scale_;
  /// The last axis of these inputs, or 0 without them.
  int64_t decay_width_;
  int64_t beta_width_;
};

Kernel linear_attention(Prepare& op) {
  const DType state = state_type(op);
  if (op.dtype(kQuery) == DType::float32 && state == DType::float32) {
    return LinearAttention(op);
  }
  // Not `widened`: without a past state, the state's type comes from the query.
  return run_converted(op, DType::float32, {op.dtype(kQuery), state, state});
}

constexpr OpRow kRows[] = {
    {"LinearAttention", {27, 29}, linear_attention, {infer_linear_attention}},
};

}  // namespace

std::span<const OpRow> linear_attention_ops() { return selected<kRows>(); }

}  // namespace onnxrun
