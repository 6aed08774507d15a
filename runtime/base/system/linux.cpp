// What Linux tells of the machine.

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <string>

#include "runtime/base/cgroups.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/system.hpp"
#include "runtime/base/system/descriptor.hpp"

namespace onnxrun {
namespace {

std::string read_small_file(const std::string& path) {
  const Descriptor file(path.c_str());
  std::array<char, 4096> text{};
  const ssize_t length = file.number() < 0 ? 0 : read(file.number(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))};
}

Cgroups own_cgroups() { return Cgroups(read_small_file); }

size_t cache_bytes(int level, size_t typical_kilobytes) {
  const std::string path = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", level);
  const size_t kilobytes = std::strtoul(read_small_file(path).c_str(), nullptr, 10);
  return (kilobytes > 0 ? kilobytes : typical_kilobytes) << 10;
}

}  // namespace

size_t available_cpus() {
  const double quota = computed_once([] { return own_cgroups().cpus(); });
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const auto cpus =
      static_cast<double>(known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
  return static_cast<size_t>(std::max(1.0, std::min(cpus, std::ceil(quota))));
}

size_t available_memory() {
  return computed_once([] {
    const double installed =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(page_size());
    return static_cast<size_t>(std::min(installed, own_cgroups().memory()));
  });
}

size_t last_level_cache_bytes() {
  return computed_once([] { return cache_bytes(3, 8 << 10); });
}

size_t level2_cache_bytes() {
  return computed_once([] { return std::min(cache_bytes(2, 1 << 10), kLargestLevel2Cache); });
}

std::chrono::milliseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::milliseconds(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

}  // namespace onnxrun
