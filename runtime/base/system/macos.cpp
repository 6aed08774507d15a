// What macOS tells of the machine.

#include <sys/sysctl.h>

#include <algorithm>
#include <ctime>

#include "runtime/base/fork.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

// Some answers have four bytes and some eight, which is alike on these little-endian machines.
size_t ask(const char* name, size_t otherwise) {
  size_t answer = 0;
  size_t length = sizeof answer;
  return sysctlbyname(name, &answer, &length, nullptr, 0) == 0 && answer > 0 ? answer : otherwise;
}

}  // namespace

size_t available_cpus() { return ask("hw.activecpu", 1); }

size_t available_memory() {
  return computed_once([] { return ask("hw.memsize", SIZE_MAX); });
}

// Apple's own processors have no third level, but a large second one that a cluster shares.
size_t last_level_cache_bytes() {
  return computed_once(
      [] { return ask("hw.l3cachesize", ask("hw.perflevel0.l2cachesize", size_t{8} << 20)); });
}

size_t level2_cache_bytes() {
  return computed_once(
      [] { return std::min(ask("hw.l2cachesize", size_t{1} << 20), kLargestLevel2Cache); });
}

std::chrono::milliseconds coarse_time() {
  return std::chrono::milliseconds(clock_gettime_nsec_np(CLOCK_MONOTONIC_RAW_APPROX) / 1'000'000);
}

}  // namespace onnxrun
