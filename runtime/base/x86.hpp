#pragma once

#include <cstdint>

namespace onnxrun {

enum class X86Level : uint8_t { ssse3, avx2, avx512 };

/// The widest vectors that both the CPU and the system support. Defined for x86-64 alone.
X86Level x86_level();

}  // namespace onnxrun
