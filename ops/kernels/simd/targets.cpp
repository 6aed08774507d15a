#include "ops/kernels/simd/targets.hpp"

#include <strings.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <cstdlib>

#include "onnxrun/model.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"

namespace onnxrun {
namespace {

#if defined(__x86_64__)
constexpr const char* kNames[] = {"SSSE3", "AVX2", "AVX3"};

bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// Highway compiles a target for more than its name says, and a virtual machine may hide any of it.
int best_level() {
  constexpr unsigned kAvx2Basic =
      bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_PCLMUL | bit_AES | bit_AVX | bit_FMA | bit_F16C;
  constexpr unsigned kAvx2Extended = bit_AVX2 | bit_BMI | bit_BMI2;
  constexpr unsigned kAvx512 =
      bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW | bit_AVX512CD;
  unsigned basic = 0;
  unsigned extended = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  // The built-in also knows whether the system saves the wider registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !has_all(basic, kAvx2Basic) ||
      !has_all(extended, kAvx2Extended)) {
    return 0;
  }
  return __builtin_cpu_supports("avx512f") && has_all(extended, kAvx512) ? 2 : 1;
}
#else
#if defined(__wasm_relaxed_simd__)
constexpr const char* kNames[] = {"relaxed SIMD"};
#elif defined(__wasm__)
constexpr const char* kNames[] = {"SIMD"};
#else
constexpr const char* kNames[] = {"NEON"};
#endif

int best_level() { return 0; }
#endif

int chosen_level() {
  const char* wanted = std::getenv("ONNXRUN_SIMD");
  if (wanted == nullptr || *wanted == '\0') return best_level();
  for (int level = 0; level <= best_level(); ++level) {
    if (strcasecmp(wanted, kNames[level]) == 0) return level;
  }
  fail("ONNXRUN_SIMD is \"{}\", which this CPU or this build does not have", wanted);
}

}  // namespace

SimdLevel simd_level() {
  return computed_once([] { return static_cast<SimdLevel>(chosen_level()); });
}

std::string_view simd_target() { return kNames[static_cast<int>(simd_level())]; }

std::vector<std::string_view> simd_targets() {
  std::vector<std::string_view> names;
  for (int level = best_level(); level >= 0; --level) names.emplace_back(kNames[level]);
  return names;
}

}  // namespace onnxrun
