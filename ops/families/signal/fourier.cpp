#include <variant>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/fft.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// Many transforms of one kind. Positions count samples, each of one or two numbers.
struct Transforms {
  int64_t length;
  bool inverse;
  bool onesided;
  /// Whether an input sample has an imaginary part.
  bool complex;
  /// Whether the third input weighs the samples.
  bool windowed;
  /// The samples that each reads; any further ones are zero.
  int64_t samples;
  /// The distance between a transform's samples, in the input and in the output.
  int64_t stride;
  /// Transform [i,j] starts at i * outer_step + j * inner_step, where j < inner.
  int64_t outer;
  int64_t inner;
  int64_t outer_step;
  int64_t inner_step;
  /// The same for the output's j; its i steps over all that the j write.
  int64_t result_step;

  bool real_result() const { return inverse && onesided; }
  int64_t bins() const {
    if (!onesided || inverse) return length;
    return is_known(length) ? length / 2 + 1 : kUnknown;
  }
  bool halves() const { return !complex && !inverse && length % 2 == 0; }
};

template <class Plan, class T>
void transform_line(const Transforms& t, const Plan& plan, const T* x, const T* window, T* y,
                    Complex<T>* room) {
  constexpr bool kHalved = std::is_same_v<Plan, RealFft<T>>;
  const int64_t n = t.length;
  const int64_t step = t.stride * (t.complex ? 2 : 1);
  const int64_t samples = std::min(t.samples, t.real_result() ? n / 2 + 1 : n);
  const auto weight = [&](int64_t i) -> T { return window == nullptr ? 1 : window[i]; };
  // The inverse transform is the forward one between conjugations.
  const T sign = t.inverse ? -1 : 1;
  if constexpr (kHalved) {
    const auto sample = [&](int64_t i) { return i < samples ? x[i * step] * weight(i) : 0; };
    for (int64_t i = 0; i < n; i += 2) room[i / 2] = {sample(i), sample(i + 1)};
  } else {
    for (int64_t i = 0; i < samples; ++i) {
      room[i] = Complex<T>{x[i * step], t.complex ? sign * x[i * step + 1] : 0} * weight(i);
    }
    std::fill(room + samples, room + n, Complex<T>{});
    if (t.real_result()) {
      for (int64_t i = 1; 2 * i < n; ++i) room[n - i] = room[i].conjugate();
    }
  }
  const Complex<T>* bins = plan.forward(room);

  const T scale = t.inverse ? 1.0 / n : 1;
  if (t.real_result()) {
    for (int64_t k = 0; k < n; ++k) y[k * t.stride] = bins[k].re * scale;
    return;
  }
  for (int64_t k = 0, count = t.bins(); k < count; ++k, y += 2 * t.stride) {
    const Complex<T> bin = kHalved && 2 * k > n ? bins[n - k].conjugate() : bins[k];
    y[0] = bin.re * scale;
    y[1] = bin.im * scale * sign;
  }
}

/// A node's tables, which it keeps while only the other axes change.
struct KeptPlan {
  int64_t length = 0;
  std::variant<std::monostate, Fft<float>, Fft<double>, RealFft<float>, RealFft<double>> plan;
};

template <class T, class Plan>
Kernel transform_with(Prepare& op, const Transforms& t) {
  KeptPlan* kept = op.state([] { return KeptPlan(); });
  if (kept->length != t.length || !std::holds_alternative<Plan>(kept->plan)) {
    require_room_for<Complex<T>>(uint64_t{4} * t.length);
    *kept = {t.length, Plan(t.length)};
  }
  return [t, plan = std::get_if<Plan>(&kept->plan)](Run& run) {
    const size_t room = plan->room();
    auto* scratch = run.scratch<Complex<T>>(checked_product(room, run.pool().threads()));
    const auto lines = [&](size_t first, size_t last, size_t thread) {
      for (size_t line = first; line < last; ++line) {
        const int64_t i = line / t.inner;
        const int64_t j = line % t.inner;
        const int64_t source = i * t.outer_step + j * t.inner_step;
        const int64_t target = i * t.inner * t.bins() + j * t.result_step;
        transform_line(t, *plan, run.in<T>(0) + source * (t.complex ? 2 : 1),
                       t.windowed ? run.in<T>(2) : nullptr,
                       run.out<T>(0) + target * (t.real_result() ? 1 : 2), scratch + thread * room);
      }
    };
    run.pool().for_ranges(t.outer * t.inner, 3.0 * room, lines);
  };
}

Kernel transform_all(Prepare& op, const Transforms& t) {
  if (t.outer == 0 || t.inner == 0) return {};
  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) {
    return t.halves() ? transform_with<T, RealFft<T>>(op, t) : transform_with<T, Fft<T>>(op, t);
  });
}

void check_samples(const Shape& shape) {
  require(shape.size() >= 2 && (may_equal(shape.back(), 1) || shape.back() == 2),
          "a signal's last axis must be 1 for real or 2 for complex samples, but it has shape {}",
          shape);
}

int64_t checked_length(int64_t length) {
  require(!is_known(length) || (length > 0 && length <= (1 << 27)),
          "a transform cannot have length {}", length);
  return length;
}

/// What a DFT node asks for.
struct Dft {
  explicit Dft(const Infer& op)
      : t{.inverse = op.attributes().integer("inverse") != 0,
          .onesided = op.attributes().integer("onesided") != 0},
        shape(op.shape(0)) {
    check_samples(shape);
    t.complex = shape.back() == 2;
    require(!t.onesided || may_equal(shape.back(), t.inverse ? 2 : 1),
            "a one-sided {} transform takes {} samples", t.inverse ? "inverse" : "forward",
            t.inverse ? "complex" : "real");
    axis = resolve_axis(
        op.has_input(2) ? integer_in(op, 2) : op.attributes().integer_or("axis", -2), shape.size());
    require(axis + 1 < shape.size(),
            "the last axis holds the parts of samples and has no transform");
    const auto from_bins = [](int64_t bins) { return 2 * (bins - 1); };
    t.length = checked_length(op.has_input(1)   ? integer_in(op, 1)
                              : t.real_result() ? computed(from_bins, shape[axis])
                                                : shape[axis]);
    shape[axis] = t.bins();
    shape.back() = t.real_result() ? 1 : 2;
  }

  Transforms t;
  Shape shape;
  size_t axis;
};

void infer_dft(const Infer& op) {
  op.output(0, op.is_known(2) ? Dft(op).shape : of_rank(op.rank(0)));
}

Kernel dft(Prepare& op) {
  auto [t, shape, axis] = Dft(op);
  op.output(0, op.dtype(0), shape);
  const AroundAxis around(op.shape(0).slice(0, shape.size() - 1), axis);
  t.samples = around.length;
  t.outer = around.outer;
  t.stride = t.inner = around.inner;
  t.outer_step = around.length * around.inner;
  t.inner_step = t.result_step = 1;
  return transform_all(op, t);
}

Transforms frames_of(const Infer& op) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  Shape shape = shape_or(op, 0, 3);
  if (shape.size() == 2) shape.push_back(1);
  require(shape.size() == 3, "the signal must have rank 3, not shape {}", shape);
  check_samples(shape);
  Transforms t{.onesided = op.attributes().integer("onesided") != 0, .complex = shape.back() == 2};
  const Shape window = shape_or(op, 2, 1);
  t.windowed = op.has_input(2);
  t.length = checked_length(op.has_input(3) ? integer_in(op, 3)
                            : t.windowed    ? count_of(window)
                                            : shape[1]);
  require(!t.windowed || may_equal(window, Shape{t.length}),
          "the window {} does not fit frames of {}", window, t.length);
  t.inner_step = integer_in(op, 1);
  require(t.inner_step > 0 || !is_known(t.inner_step), "frame_step must be positive, not {}",
          t.inner_step);
  const auto count_frames = [](int64_t signal, int64_t frame, int64_t step) {
    require(frame <= signal, "frames of {} do not fit a signal of {}", frame, signal);
    return (signal - frame) / step + 1;
  };
  t.inner = computed(count_frames, shape[1], t.length, t.inner_step);
  t.samples = t.length;
  t.stride = 1;
  t.outer = shape[0];
  t.outer_step = shape[1];
  t.result_step = t.bins();
  return t;
}

Shape spectrogram_shape(const Infer& op) {
  const Transforms t = frames_of(op);
  return {t.outer, t.inner, t.bins(), 2};
}

Kernel stft(Prepare& op) {
  op.output(0, op.dtype(0), spectrogram_shape(op));
  return transform_all(op, frames_of(op));
}

constexpr OpRow kRows[] = {
    {"DFT", {17, 20}, widened<dft>, {infer_dft}},
    {"STFT", {17}, widened<stft>, {.shape = shaped<spectrogram_shape>, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> fourier_ops() { return selected<kRows>(); }

}  // namespace onnxrun
