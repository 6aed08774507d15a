#include "runtime/base/x86.hpp"

#ifdef __x86_64__

#include <cpuid.h>

#include "runtime/base/fork.hpp"

namespace onnxrun {
namespace {

bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// __builtin_cpu_supports would do, but not every compiler's runtime has what it calls.
unsigned registers_that_the_system_saves() {
  unsigned low = 0;
  unsigned high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

// Highway compiles a target for more than its name says, and a virtual machine may hide any of it.
X86Level detect() {
  constexpr unsigned kAvx2Basic = bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_PCLMUL | bit_AES |
                                  bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE;
  constexpr unsigned kAvx2Extended = bit_AVX2 | bit_BMI | bit_BMI2;
  constexpr unsigned kAvx512 =
      bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW | bit_AVX512CD;
  constexpr unsigned kXmmAndYmm = 0b110;
  constexpr unsigned kMasksAndZmm = 0b1110'0000;
  unsigned basic = 0;
  unsigned extended = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  if (!has_all(basic, kAvx2Basic) || !has_all(extended, kAvx2Extended)) return X86Level::ssse3;
  const unsigned saved = registers_that_the_system_saves();
  if (!has_all(saved, kXmmAndYmm)) return X86Level::ssse3;
  const bool has_avx512 = has_all(saved, kMasksAndZmm) && has_all(extended, kAvx512);
  return has_avx512 ? X86Level::avx512 : X86Level::avx2;
}

}  // namespace

X86Level x86_level() {
  return computed_once([] { return detect(); });
}

}  // namespace onnxrun

#endif
