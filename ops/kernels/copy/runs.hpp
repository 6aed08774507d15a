#pragma once

// Moving a run: adjacent elements that stay adjacent. Most runs are too short to repay a call of
// memcpy, so loops over runs are compiled once for each class of length.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>

#include "onnxrun/dtype.hpp"

namespace onnxrun {

template <size_t kBytes>
struct ExactRun {
  static constexpr size_t kExactBytes = kBytes;
  static void move(const std::byte* source, std::byte* target, size_t /*bytes*/) {
    std::memcpy(target, source, kBytes);
  }
};

/// From kHalf to 2 * kHalf bytes, as two pieces that may overlap.
template <size_t kHalf>
struct ShortRun {
  static void move(const std::byte* source, std::byte* target, size_t bytes) {
    std::memcpy(target, source, kHalf);
    std::memcpy(target + bytes - kHalf, source + bytes - kHalf, kHalf);
  }
};

struct LongRun {
  static void move(const std::byte* source, std::byte* target, size_t bytes) {
    std::memcpy(target, source, bytes);
  }
};

struct StringRun {
  static void move(const std::byte* source, std::byte* target, size_t bytes) {
    std::copy_n(reinterpret_cast<const std::string*>(source), bytes / sizeof(std::string),
                reinterpret_cast<std::string*>(target));
  }
};

/// `bytes`, as a constant where the class of run fixes it.
template <class Run>
constexpr size_t run_bytes(size_t bytes) {
  if constexpr (requires { Run::kExactBytes; }) return Run::kExactBytes;
  return bytes;
}

/// Returns body(R{}) for the class R that moves runs of `bytes` bytes of `dtype`.
template <class Body>
auto dispatch_run(DType dtype, size_t bytes, const Body& body) {
  if (dtype == DType::string) return body(StringRun{});
  if (bytes == 1) return body(ExactRun<1>{});
  if (bytes == 2) return body(ExactRun<2>{});
  if (bytes == 4) return body(ExactRun<4>{});
  if (bytes == 8) return body(ExactRun<8>{});
  if (bytes < 4 || bytes > 64) return body(LongRun{});
  if (bytes < 8) return body(ShortRun<4>{});
  if (bytes <= 16) return body(ShortRun<8>{});
  if (bytes <= 32) return body(ShortRun<16>{});
  return body(ShortRun<32>{});
}

/// Sets a run to zeros, or to empty strings.
inline void clear_run(DType dtype, std::byte* target, size_t bytes) {
  if (dtype != DType::string) {
    std::memset(target, 0, bytes);
    return;
  }
  std::fill_n(reinterpret_cast<std::string*>(target), bytes / sizeof(std::string), std::string());
}

/// The rough time in nanoseconds to move one run, for ThreadPool::for_ranges.
constexpr double run_cost(size_t bytes) { return 0.2 + 0.02 * static_cast<double>(bytes); }

}  // namespace onnxrun
