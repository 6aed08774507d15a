#pragma once

// Each file that includes this gets a copy of the hash, for the instructions it is compiled with.

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1
#ifdef __wasm_simd128__
// It would emulate NEON, through a header that it cannot include from C++.
#undef __wasm_simd128__
#endif
#include <xxhash.h>

#include <cstdint>

namespace onnxrun {

struct XXH3Result {
  uint64_t low;
  uint64_t high;
};

static inline XXH3Result xxh3(const void* data, size_t bytes) {
  const XXH128_hash_t result = XXH3_128bits(data, bytes);
  return {result.low64, result.high64};
}

XXH3Result xxh3_with_avx2(const void* data, size_t bytes);

}  // namespace onnxrun
