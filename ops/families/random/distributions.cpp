// The operators that draw from a distribution.

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/random/stream.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

Stream* stream_of(Prepare& op) {
  return op.state([&] {
    const Attributes& attributes = op.attributes();
    return Stream(attributes.has("seed") ? std::bit_cast<uint32_t>(attributes.real("seed"))
                                         : fresh_seed());
  });
}

constexpr size_t kStretch = 256;

/// A kernel whose output is made in stretches: fill(run, stream, first, values) draws values of
/// type T, which are then converted. `first` is a multiple of kStretch.
template <class T, class Fill>
Kernel generate(Prepare& op, DType dtype, const Shape& shape, const Fill& fill) {
  op.output(0, dtype, shape);
  return [dtype, fill, source = stream_of(op)](Run& run) {
    const size_t size = run.output(0).size();
    const Stream stream = source->take(round_up(size, kStretch));
    run.pool().for_ranges(
        ceil_div(size, kStretch), 2 * kStretch, [&](size_t first, size_t last, size_t) {
          for (size_t at = first * kStretch; at < last * kStretch; at += kStretch) {
            const size_t count = std::min(kStretch, size - at);
            T room[kStretch];
            std::byte* y = run.out(0) + at * size_of(dtype);
            T* values = dtype == kDTypeOf<T> ? reinterpret_cast<T*>(y) : room;
            fill(run, stream, at, std::span<T>(values, count));
            if (values == room) cast_elements(kDTypeOf<T>, room, dtype, y, count);
          }
        });
  };
}

DType output_type(const Infer& op) {
  return op.attributes().has("dtype") ? op.attributes().element_type("dtype") : op.dtype(0);
}

Shape drawn_shape(const Infer& op) {
  return op.has_input(0) ? op.shape(0) : Shape(op.attributes().integers("shape"));
}

void infer_drawn(const Infer& op) { op.output(0, output_type(op), drawn_shape(op)); }

/// For the operators that take a shape as an attribute or from an input. make(T{}) gives the fill.
template <class Make>
Kernel generate_floats(Prepare& op, const Make& make) {
  const DType dtype = output_type(op);
  require(is_float(dtype), "cannot draw {}; dtype must be a floating-point type", dtype);
  const Shape shape = drawn_shape(op);
  return dtype == DType::float64 ? generate<double>(op, dtype, shape, make(double{}))
                                 : generate<float>(op, dtype, shape, make(float{}));
}

Kernel random_uniform(Prepare& op) {
  return generate_floats(op, [&]<class T>(T) {
    const T low = op.attributes().real("low");
    const T high = op.attributes().real("high");
    return [=](const Run&, Stream stream, size_t first, std::span<T> y) {
      for (size_t i = 0; i < y.size(); ++i)
        y[i] = low + (high - low) * stream.uniform<T>(first + i);
    };
  });
}

/// Box and Muller's transform, which makes two values from two draws.
Kernel random_normal(Prepare& op) {
  return generate_floats(op, [&]<class T>(T) {
    const T mean = op.attributes().real("mean");
    const T scale = op.attributes().real("scale");
    return [=](const Run&, Stream stream, size_t first, std::span<T> y) {
      for (size_t i = 0; i < y.size(); i += 2) {
        const T tail = static_cast<T>(1 - stream.uniform<double>(first + i));
        const T radius = scale * std::sqrt(-2 * std::log(tail));
        const T angle = 2 * std::numbers::pi_v<T> * stream.uniform<T>(first + i + 1);
        const T sine = std::sin(angle);
        y[i] = mean + radius * std::cos(angle);
        if (i + 1 < y.size()) y[i + 1] = mean + radius * sine;
      }
    };
  });
}

Kernel bernoulli(Prepare& op) {
  const DType dtype = output_type(op);
  require(is_float(dtype) || is_integer(dtype) || dtype == DType::boolean, "cannot draw {}", dtype);
  return generate<float>(op, dtype, op.shape(0),
                         [](const Run& run, Stream stream, size_t first, std::span<float> y) {
                           double room[kStretch];
                           const double* chance = input_as(run, 0, first, y.size(), room);
                           for (size_t i = 0; i < y.size(); ++i) {
                             // A comparison would become a branch that cannot be predicted.
                             y[i] = std::signbit(stream.uniform<double>(first + i) - chance[i]);
                           }
                         });
}

void infer_multinomial(const Infer& op) {
  const Shape& shape = op.shape(0);
  const int64_t samples = op.attributes().integer("sample_size");
  const DType dtype = op.attributes().element_type("dtype");
  require(shape.size() == 2 && shape[1] != 0 && samples >= 0,
          "cannot draw {} samples from an input of shape {}", samples, shape);
  require(dtype == DType::int32 || dtype == DType::int64, "dtype must be int32 or int64, not {}",
          dtype);
  op.output(0, dtype, {shape[0], samples});
}

Kernel multinomial(Prepare& op) {
  infer_multinomial(op);
  const int64_t samples = op.attributes().integer("sample_size");
  const DType dtype = output_type(op);
  return [=, rows = op.shape(0)[0], classes = op.shape(0)[1], source = stream_of(op)](Run& run) {
    const Stream stream = source->take(rows * samples);
    auto* scratch = run.scratch<double>(checked_product(classes, run.pool().threads()));
    run.pool().for_ranges(
        rows, 5.0 * classes + 20.0 * samples, [&](size_t first, size_t last, size_t thread) {
          const std::span<double> sums(scratch + thread * classes, classes);
          for (size_t row = first; row < last; ++row) {
            cast_elements(run.dtype(0), run.in(0) + row * classes * size_of(run.dtype(0)),
                          DType::float64, sums.data(), classes);
            const double highest = *std::ranges::max_element(sums);
            double total = 0;
            for (double& sum : sums) {
              sum = total += sum == highest ? 1 : std::exp(static_cast<float>(sum - highest));
            }
            require(!std::isnan(total), "row {} of the input holds NaN", row);
            for (size_t i = row * samples; i < (row + 1) * samples; ++i) {
              const int64_t drawn = std::upper_bound(sums.begin(), sums.end() - 1,
                                                     stream.uniform<double>(i) * total) -
                                    sums.begin();
              dtype == DType::int64 ? run.out<int64_t>(0)[i] = drawn
                                    : run.out<int32_t>(0)[i] = drawn;
            }
          }
        });
  };
}

constexpr OpRow kRows[] = {
    {"Bernoulli", {15, 22}, bernoulli, {infer_drawn}, "", Purity::impure},
    {"Multinomial", {7, 22}, multinomial, {infer_multinomial}, "", Purity::impure},
    {"RandomNormal", {1, 22}, random_normal, {infer_drawn}, "", Purity::impure},
    {"RandomNormalLike", {1, 22}, random_normal, {infer_drawn}, "", Purity::impure},
    {"RandomUniform", {1, 22}, random_uniform, {infer_drawn}, "", Purity::impure},
    {"RandomUniformLike", {1, 22}, random_uniform, {infer_drawn}, "", Purity::impure},
};

}  // namespace

std::span<const OpRow> random_ops() { return selected<kRows>(); }

}  // namespace onnxrun
