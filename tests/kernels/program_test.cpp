// The elementwise engine, bit for bit, against plain C++.

#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <limits>
#include <numeric>

#include "runtime/base/system.hpp"
#include "tests/support/graphs.hpp"

namespace onnxrun {
namespace {

constexpr DType kFloats[] = {DType::float16, DType::bfloat16, DType::float32, DType::float64};
constexpr DType kSigned[] = {DType::int8, DType::int16, DType::int32, DType::int64};
constexpr DType kUnsigned[] = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};

uint64_t bits_at(const std::byte* data, size_t width, size_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, data + index * width, width);
  return bits;
}

// All 65,536 patterns in the top bits, which for floats include both zeros, both infinities and
// NaNs, and for integers the least one; then as many again with the low bits scrambled.
Tensor patterns(DType dtype, int64_t count) {
  const size_t width = size_of(dtype);
  Tensor tensor(dtype, {count});
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t bits = (i << 48 | (i >> 16) * 0x9E3779B97F4A7C15 * i >> 16) >> (64 - 8 * width);
    std::memcpy(tensor.bytes() + i * width, &bits, width);
  }
  return tensor;
}

using Expected = uint64_t (*)(uint64_t bits, uint64_t sign);

class Unary {
 public:
  Unary(const char* op, DType dtype, Expected expected) : dtype_(dtype), expected_(expected) {
    graph_.add(op, {graph_.input(dtype)});
  }

  // Runs on `count` elements from `first` on, into a buffer that begins `shift` elements off a
  // line.
  void check(const Tensor& source, size_t first, int64_t count, size_t shift) {
    constexpr auto kGuard = std::byte{0xA5};
    const size_t width = size_of(dtype_);
    Buffer memory((shift + count) * width + kAlignment);
    std::fill_n(memory.data(), memory.capacity(), kGuard);
    std::byte* target = memory.data() + shift * width;
    Value output = Tensor::view(dtype_, {count}, target);
    graph_.run({Tensor::view(dtype_, {count}, source.bytes() + first * width)}, output);

    const uint64_t sign = uint64_t{1} << (8 * width - 1);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t want = expected_(bits_at(source.bytes(), width, first + i), sign);
      if (bits_at(target, width, i) == (want & (2 * sign - 1))) continue;
      FAIL() << name_of(dtype_) << ", element " << i << " of " << count << ", shift " << shift;
    }
    ASSERT_EQ(std::count(memory.data(), target, kGuard), shift * width);
    ASSERT_EQ(std::count(target + count * width, target + count * width + kAlignment, kGuard),
              kAlignment);
  }

  void check_everything() {
    const Tensor source = patterns(dtype_, 2 << 16);
    check(source, 0, 2 << 16, 0);
    const size_t lanes = kAlignment / size_of(dtype_);
    for (int64_t count = 0; count <= 3 * lanes; ++count) {
      for (size_t shift = 0; shift < lanes; ++shift) {
        check(source, 40000 + shift, count, (shift * 3 + count) % lanes);
      }
    }
  }

 private:
  DType dtype_;
  Expected expected_;
  TestGraph graph_;
};

uint64_t flip_sign(uint64_t bits, uint64_t sign) { return bits ^ sign; }

TEST(Program, NegFlipsTheSignBitOfEveryFloat) {
  for (const DType dtype : kFloats) Unary("Neg", dtype, flip_sign).check_everything();
}

TEST(Program, NegWrapsIntegers) {
  for (const DType dtype : kSigned) {
    Unary("Neg", dtype, [](uint64_t bits, uint64_t) { return 0 - bits; }).check_everything();
  }
}

TEST(Program, AbsClearsTheSign) {
  for (const DType dtype : kFloats) {
    Unary("Abs", dtype, [](uint64_t bits, uint64_t sign) {
      return bits & ~sign;
    }).check_everything();
  }
  for (const DType dtype : kSigned) {
    const auto magnitude = [](uint64_t bits, uint64_t sign) {
      return bits < sign ? bits : 0 - bits;
    };
    Unary("Abs", dtype, magnitude).check_everything();
  }
}

TEST(Program, BitwiseNotFlipsEveryBit) {
  const auto flipped = [](uint64_t bits, uint64_t) { return ~bits; };
  for (const DType dtype : kSigned) Unary("BitwiseNot", dtype, flipped).check_everything();
  for (const DType dtype : kUnsigned) Unary("BitwiseNot", dtype, flipped).check_everything();
}

TEST(Program, StreamsPastTheCacheFromAnyAlignment) {
  const auto count =
      static_cast<int64_t>(std::min<size_t>(last_level_cache_bytes(), 256 << 20) / 12) + 5;
  Unary("Neg", DType::float64, flip_sign).check(patterns(DType::float64, count + 1), 1, count, 3);
}

}  // namespace
}  // namespace onnxrun
