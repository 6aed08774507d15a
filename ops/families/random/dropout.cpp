// Dropout.

#include <optional>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/random/stream.hpp"

namespace onnxrun {
namespace {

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

void infer_dropout(const Infer& op) {
  like_input(op);
  if (op.has_rank(0)) op.output(1, op.shape(0));
}

constexpr OpRow kRows[] = {
    {"Dropout",
     {1, 6, 7, 10, 12, 13, 22},
     dropout,
     {.shape = infer_dropout, .any_rank = true},
     "",
     Purity::impure},
};

}  // namespace

std::span<const OpRow> dropout_ops() { return selected<kRows>(); }

}  // namespace onnxrun
