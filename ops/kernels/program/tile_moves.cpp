#include "ops/kernels/program/tile_moves.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/program/tile_moves.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

using Bytes = hn::ScalableTag<uint8_t>;
constexpr size_t kVectorBytes = hn::MaxLanes(Bytes());

void copy_rows(const uint8_t* source, size_t step, uint8_t* target, size_t length, size_t rows) {
  const Bytes d;
  for (; rows > 0; --rows, source += step, target += length) {
    size_t i = 0;
    for (; i + kVectorBytes <= length; i += kVectorBytes) {
      hn::StoreU(hn::LoadU(d, source + i), d, target + i);
    }
    if (i < length) hn::StoreU(load_n(d, source + i, length - i), d, target + i);
  }
}

template <class T>
HWY_INLINE void splat_each(const uint8_t* source, size_t step, uint8_t* target, size_t length,
                           size_t rows) {
  for (; rows > 0; --rows, source += step, target += length) {
    T element;
    std::memcpy(&element, source, sizeof element);
    const auto vector = hn::BitCast(Bytes(), hn::Set(hn::ScalableTag<T>(), element));
    for (size_t i = 0; i < length; i += kVectorBytes) hn::StoreU(vector, Bytes(), target + i);
  }
}

void splat_rows(const uint8_t* source, size_t step, size_t width, uint8_t* target, size_t length,
                size_t rows) {
  switch (width) {
    case 1: return splat_each<uint8_t>(source, step, target, length, rows);
    case 2: return splat_each<uint16_t>(source, step, target, length, rows);
    case 4: return splat_each<uint32_t>(source, step, target, length, rows);
    default: return splat_each<uint64_t>(source, step, target, length, rows);
  }
}

void stream_out(const uint8_t* tile, uint8_t* target, size_t length, const void* input) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(input) + 4096;
  size_t i = 0;
  if (reinterpret_cast<uintptr_t>(target) % kVectorBytes == 0) {
    for (; i + kVectorBytes <= length; i += kVectorBytes) {
      hwy::Prefetch(reinterpret_cast<const uint8_t*>(ahead + i));
      hn::Stream(hn::Load(Bytes(), tile + i), Bytes(), target + i);
    }
  }
  if (i < length) std::memcpy(target + i, tile + i, length - i);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

const uint8_t* raw(const std::byte* bytes) { return reinterpret_cast<const uint8_t*>(bytes); }
uint8_t* raw(std::byte* bytes) { return reinterpret_cast<uint8_t*>(bytes); }

}  // namespace

void copy_rows(const std::byte* source, size_t step, std::byte* target, size_t length,
               size_t rows) {
  ONNXRUN_DISPATCH(copy_rows)(raw(source), step, raw(target), length, rows);
}

void splat_rows(const std::byte* source, size_t step, size_t width, std::byte* target,
                size_t length, size_t rows) {
  ONNXRUN_DISPATCH(splat_rows)(raw(source), step, width, raw(target), length, rows);
}

void stream_out(const std::byte* tile, std::byte* target, size_t length, const void* input) {
  ONNXRUN_DISPATCH(stream_out)(raw(tile), raw(target), length, input);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace onnxrun
#endif
