// Merely loading the shared library of Highway 1.0.3 calibrates a benchmark timer, which is half of
// the time that this program takes for a small model. The kernels call only these three of its
// functions, so with them here the linker leaves it out. Only a program can do that: in a library
// they would clash with its host's Highway.

#include <hwy/highway.h>

#if HWY_ARCH_X86 && HWY_MAJOR == 1 && HWY_MINOR == 0 && HWY_PATCH <= 3

namespace hwy {
namespace {

int64_t disabled = 0;

}  // namespace

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

int64_t SupportedTargets() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes");
  const bool avx3 = avx2 && __builtin_cpu_supports("avx512vl") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return (HWY_SSSE3 | (avx2 ? HWY_AVX2 : 0) | (avx3 ? HWY_AVX3 : 0)) & ~disabled;
}

void DisableTargets(int64_t targets) {
  disabled = targets;
  GetChosenTarget().DeInit();
}

}  // namespace hwy

#endif
