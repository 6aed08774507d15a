#include "ops/kernels/simd/dot_instructions.hpp"

#include <cstdlib>
#include <string_view>

#include "runtime/base/fork.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__wasm_relaxed_simd__)
#include <wasm_simd128.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace onnxrun {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

DotInstructions detect() {
  DotInstructions found;
  const std::string_view wish = environment("ONNXRUN_DOT");
  if (wish == "0" || (wish != "1" && environment("ONNXRUN_SIMD") == "AVX2")) return found;
#if defined(__x86_64__)
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  found.widest = __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (c & bit_AVX512VNNI) != 0;
  found.avx_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0;
#elif defined(__wasm_relaxed_simd__)
  // Beyond 7 bits the host chooses what the instruction does, once and for all. So ask it.
  const auto four_products = [](int8_t a, int8_t b) {
    const volatile int8_t first = a;
    const volatile int8_t second = b;
    return wasm_i32x4_extract_lane(
        wasm_i32x4_relaxed_dot_i8x16_i7x16_add(wasm_i8x16_splat(second), wasm_i8x16_splat(first),
                                               wasm_i32x4_splat(0)),
        0);
  };
  found.is_signed = four_products(-1, 1) == -4;
  found.widest = found.is_signed ? four_products(-128, -128) == 4 * 128 * 128
                                 : four_products(-1, 127) == 4 * 255 * 127;
#elif defined(HWCAP_ASIMDDP)
  found.widest = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return found;
}

}  // namespace

const DotInstructions& dot_instructions() {
  return computed_once([] { return detect(); });
}

}  // namespace onnxrun
