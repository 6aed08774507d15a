#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace onnxrun {

/// A cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

class MemoryBudget;

/// Aligned, uninitialised memory that only grows. All tensor and scratch memory comes from here.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(uint64_t bytes) { grow(bytes); }

  /// Makes room for `count` elements. Growing discards the contents. Counts have 64 bits
  /// everywhere, so that one beyond a 32-bit address space is refused rather than cut short.
  template <class T = std::byte>
  T* reserve(uint64_t count) {
    if (count > capacity_ / sizeof(T)) grow(count, sizeof(T));
    if (count * sizeof(T) > high_water_) high_water_ = count * sizeof(T);
    return data<T>();
  }
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  size_t capacity() const { return capacity_; }
  /// The most bytes that reserve() was asked for since the last reset.
  size_t high_water() const { return high_water_; }
  void reset_high_water() { high_water_ = 0; }

 private:
  struct Release {
    size_t bytes;
    std::shared_ptr<MemoryBudget> budget;
    void operator()(void* memory) const;
  };
  void grow(uint64_t count, size_t element_size = 1);

  std::unique_ptr<void, Release> data_{nullptr, Release{0}};
  size_t capacity_ = 0;
  size_t high_water_ = 0;
};

/// Applies the limits on memory to elements that will not live in a Buffer.
template <class T>
void require_room_for(uint64_t count) {
  Buffer().reserve<T>(count);
}

}  // namespace onnxrun
