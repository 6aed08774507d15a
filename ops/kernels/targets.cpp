// Chooses the instruction set that kernels use.

#include "ops/kernels/targets.hpp"

#include <hwy/highway.h>
#include <strings.h>

#include <cstdlib>

#include "onnxrun/model.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

const std::vector<int64_t>& usable_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

void choose_simd_target() {
  [[maybe_unused]] static const bool chosen = [] {
    const char* wanted = std::getenv("ONNXRUN_SIMD");
    if (wanted == nullptr || *wanted == '\0') return false;
    for (const int64_t target : usable_targets()) {
      if (strcasecmp(wanted, hwy::TargetName(target)) != 0) continue;
      // Better targets have lower bits.
      hwy::DisableTargets(target - 1);
      return true;
    }
    fail("ONNXRUN_SIMD is \"{}\", which this CPU or this build does not have", wanted);
  }();
}

std::string_view simd_target() {
  choose_simd_target();
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

std::vector<std::string_view> simd_targets() {
  std::vector<std::string_view> names;
  for (const int64_t target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

}  // namespace onnxrun
