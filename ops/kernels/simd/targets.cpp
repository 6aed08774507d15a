#include "ops/kernels/simd/targets.hpp"

#include <strings.h>

#include <cstdlib>

#include "onnxrun/model.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/x86.hpp"

namespace onnxrun {
namespace {

#if defined(__x86_64__)
constexpr const char* kNames[] = {"SSSE3", "AVX2", "AVX3"};

int best_level() { return static_cast<int>(x86_level()); }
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
