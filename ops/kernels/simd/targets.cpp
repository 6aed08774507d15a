#include "ops/kernels/simd/targets.hpp"

#include <strings.h>

#include <cstdlib>

#include "onnxrun/model.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

#if defined(__x86_64__)
constexpr const char* kNames[] = {"SSSE3", "AVX2", "AVX3"};

int best_level() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return 0;
  }
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
  return avx512 ? 2 : 1;
}
#else
constexpr const char* kNames[] = {"NEON"};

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
  static const auto level = static_cast<SimdLevel>(chosen_level());
  return level;
}

std::string_view simd_target() { return kNames[static_cast<int>(simd_level())]; }

std::vector<std::string_view> simd_targets() {
  std::vector<std::string_view> names;
  for (int level = best_level(); level >= 0; --level) names.emplace_back(kNames[level]);
  return names;
}

}  // namespace onnxrun
