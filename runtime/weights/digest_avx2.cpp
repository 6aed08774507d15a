// On x86 this file alone is compiled for AVX2, with which the hash keeps up with memory.

#include "runtime/weights/xxh3.hpp"

namespace onnxrun {

XXH3Result xxh3_with_avx2(const void* data, size_t bytes) { return xxh3(data, bytes); }

}  // namespace onnxrun
