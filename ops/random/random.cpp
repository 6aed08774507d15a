#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <random>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families.hpp"

namespace onnxrun {
namespace {

/// SplitMix64. A draw is a hash of its position, so threads can share the work without changing it.
class Stream {
 public:
  explicit Stream(uint64_t seed) : state_(mix(seed)) {}

  /// The next `count` draws, which this stream then passes over.
  Stream take(size_t count) {
    const Stream taken = *this;
    state_ += count * kStep;
    return taken;
  }
  uint64_t bits(size_t position) const { return mix(state_ + position * kStep); }
  /// In [0, 1), on the finest even grid that T has there.
  template <class T>
  T uniform(size_t position) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    return static_cast<int64_t>(bits(position) >> (64 - kDigits)) / T{int64_t{1} << kDigits};
  }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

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
            if (values == room) convert(kDTypeOf<T>, room, dtype, y, count);
          }
        });
  };
}

DType output_type(const Prepare& op) {
  return op.attributes().has("dtype") ? op.attributes().element_type("dtype") : op.dtype(0);
}

/// For the operators that take a shape as an attribute or from an input. make(T{}) gives the fill.
template <class Make>
Kernel generate_floats(Prepare& op, const Make& make) {
  const DType dtype = output_type(op);
  require(is_float(dtype), "cannot draw {}; dtype must be a floating-point type", dtype);
  const Shape shape = op.has_input(0) ? op.shape(0) : Shape(op.attributes().integers("shape"));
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
                           double chance[kStretch];
                           convert(run.dtype(0), run.in(0) + first * size_of(run.dtype(0)),
                                   DType::float64, chance, y.size());
                           for (size_t i = 0; i < y.size(); ++i) {
                             // A comparison would become a branch that cannot be predicted.
                             y[i] = std::signbit(stream.uniform<double>(first + i) - chance[i]);
                           }
                         });
}

Kernel multinomial(Prepare& op) {
  const Shape& shape = op.shape(0);
  const int64_t samples = op.attributes().integer("sample_size");
  const DType dtype = op.attributes().element_type("dtype");
  require(shape.size() == 2 && shape[1] > 0 && samples >= 0,
          "cannot draw {} samples from an input of shape {}", samples, shape);
  require(dtype == DType::int32 || dtype == DType::int64, "dtype must be int32 or int64, not {}",
          dtype);
  op.output(0, dtype, {shape[0], samples});
  return [=, rows = shape[0], classes = shape[1], source = stream_of(op)](Run& run) {
    const Stream stream = source->take(rows * samples);
    auto* scratch = run.scratch<double>(classes * run.pool().threads());
    run.pool().for_ranges(
        rows, 5.0 * classes + 20.0 * samples, [&](size_t first, size_t last, size_t thread) {
          const std::span<double> sums(scratch + thread * classes, classes);
          for (size_t row = first; row < last; ++row) {
            convert(run.dtype(0), run.in(0) + row * classes * size_of(run.dtype(0)), DType::float64,
                    sums.data(), classes);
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

/// MT19937 with NumPy's doubles. std::mt19937 is five times slower, for a branch on a random bit.
class Twister {
 public:
  explicit Twister(uint32_t seed) {
    for (uint32_t i = 0; i < kSize; ++i, seed = 1812433253 * (seed ^ seed >> 30) + i) {
      state_[i] = seed;
    }
  }

  double uniform() {
    if (used_ == kSize) refill();
    used_ += 2;
    return (int64_t{words_[used_ - 2] >> 5} << 26 | words_[used_ - 1] >> 6) * 0x1p-53;
  }

 private:
  static constexpr size_t kSize = 624;

  // The next state is made right after this one, so that no index wraps.
  void refill() {
#pragma omp simd safelen(64)
    for (size_t i = 0; i < kSize; ++i) {
      const uint32_t joined = (state_[i] & 0x80000000) | (state_[i + 1] & 0x7FFFFFFF);
      uint32_t word = state_[i + 397] ^ joined >> 1 ^ (-(joined & 1) & 0x9908B0DF);
      state_[kSize + i] = word;
      word ^= word >> 11;
      word ^= word << 7 & 0x9D2C5680;
      word ^= word << 15 & 0xEFC60000;
      words_[i] = word ^ word >> 18;
    }
    std::copy_n(state_ + kSize, kSize, state_);
    used_ = 0;
  }

  uint32_t state_[2 * kSize]{};
  uint32_t words_[kSize]{};
  size_t used_ = kSize;
};

/// Decides what Dropout keeps. With a seed it follows NumPy's legacy generator, as the official
/// cases do; that one is serial and slower.
class Keeper {
 public:
  explicit Keeper(const Attributes& attributes) {
    if (attributes.has("seed")) seeded_.emplace(attributes.integer("seed"));
  }

  void choose(double ratio, std::span<bool> keep) {
    if (!seeded_) {
      const Stream stream = unseeded_.take(keep.size());
      for (size_t i = 0; i < keep.size(); ++i) keep[i] = stream.uniform<double>(i) >= ratio;
      return;
    }
    for (bool& kept : keep) kept = seeded_->uniform() >= ratio;
  }

 private:
  Stream unseeded_{fresh_seed()};
  std::optional<Twister> seeded_;
};

Kernel dropout(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const bool training =
      op.has_input(2) ? to_integer(op.read(2)) != 0 : attributes.integer_or("is_test", 1) == 0;
  double ratio = 0;
  if (training) ratio = op.has_input(1) ? to_real(op.read(1)) : attributes.real_or("ratio", 0.5F);
  require(ratio >= 0 && ratio < 1, "ratio is {}, but must be in [0, 1)", ratio);
  if (ratio > 0) {
    if (Kernel kernel = widen(op, Widen::floats)) return kernel;
  }
  const DType mask_type = op.version() < 10 ? op.dtype(0) : DType::boolean;
  op.output(1, mask_type, op.shape(0));
  const bool mask_is_boolean = op.has_output(1) && mask_type == DType::boolean;
  const auto with_mask = [=](const auto& make) -> Kernel {
    return [=](Run& run) {
      bool* mask = mask_is_boolean ? run.out<bool>(1) : run.scratch<bool>(run.size(0));
      make(run, std::span(mask, run.size(0)));
      if (run.has_output(1) && !mask_is_boolean) {
        convert(DType::boolean, mask, mask_type, run.out(1), run.size(0));
      }
    };
  };
  if (ratio == 0) {
    op.view(0, 0, op.shape(0));
    if (!op.has_output(1)) return {};
    return with_mask([](Run&, std::span<bool> mask) { std::ranges::fill(mask, true); });
  }

  op.output(0, op.dtype(0), op.shape(0));
  Keeper* keeper = op.state([&] { return Keeper(attributes); });
  return with_mask([=](Run& run, std::span<bool> mask) {
    keeper->choose(ratio, mask);
    if (!run.has_output(0)) return;
    dispatch<float, double>(run.dtype(0), [&]<class T>(T) {
      const T factors[] = {0, static_cast<T>(1 / (1 - ratio))};
      std::transform(mask.begin(), mask.end(), run.in<T>(0), run.out<T>(0),
                     [&](bool kept, T x) { return x * factors[kept]; });
    });
  });
}

constexpr OpRow kRows[] = {
    {"Bernoulli", {15, 22}, bernoulli, Purity::impure},
    {"Dropout", {1, 6, 7, 10, 12, 13, 22}, dropout, Purity::impure},
    {"Multinomial", {7, 22}, multinomial, Purity::impure},
    {"RandomNormal", {1, 22}, random_normal, Purity::impure},
    {"RandomNormalLike", {1, 22}, random_normal, Purity::impure},
    {"RandomUniform", {1, 22}, random_uniform, Purity::impure},
    {"RandomUniformLike", {1, 22}, random_uniform, Purity::impure},
};

}  // namespace

std::span<const OpRow> random_ops() { return selected<kRows>(); }

}  // namespace onnxrun
