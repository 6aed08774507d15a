#include "runtime/base/cgroups.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace onnxrun {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr std::string_view kVersion2;

// `table` has lines such as "4:cpu,cpuacct:/jobs/17", and "0::/jobs/17" for version 2.
std::string_view group_of(std::string_view controller, std::string_view table) {
  const std::string wanted = ',' + std::string(controller) + ',';
  while (!table.empty()) {
    std::string_view line = table.substr(0, table.find('\n'));
    table.remove_prefix(std::min(line.size() + 1, table.size()));
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    const std::string controllers = ',' + std::string(line.substr(0, colon)) + ',';
    if (controllers.find(wanted) != std::string::npos) return line.substr(colon + 1);
  }
  return "/";
}

}  // namespace

// In a container the root is the container's own group, and the deeper folders may not exist.
std::vector<std::string> Cgroups::folders(std::string_view controller) const {
  const std::string root =
      "/sys/fs/cgroup" + (controller.empty() ? "" : '/' + std::string(controller));
  std::string group(group_of(controller, read_("/proc/self/cgroup")));
  if (!group.ends_with('/')) group += '/';
  std::vector<std::string> found;
  for (size_t end = 0; end < group.size(); ++end) {
    if (group[end] == '/') found.push_back(root + group.substr(0, end + 1));
  }
  return found;
}

// The file holds "max", -1, a limit, or a quota and its period.
double Cgroups::limit_in(const std::string& path) const {
  const std::string text = read_(path);
  char* rest = nullptr;
  const double limit = std::strtod(text.c_str(), &rest);
  return limit > 0 ? limit / std::max(1.0, std::strtod(rest, nullptr)) : kUnlimited;
}

double Cgroups::cpus() const {
  double limit = kUnlimited;
  for (const std::string& folder : folders(kVersion2)) {
    limit = std::min(limit, limit_in(folder + "cpu.max"));
  }
  for (const std::string& folder : folders("cpu")) {
    const double quota = limit_in(folder + "cpu.cfs_quota_us");
    if (quota != kUnlimited)
      limit = std::min(limit, quota / limit_in(folder + "cpu.cfs_period_us"));
  }
  return limit;
}

double Cgroups::memory() const {
  double limit = kUnlimited;
  for (const std::string& folder : folders(kVersion2)) {
    limit = std::min(limit, limit_in(folder + "memory.max"));
  }
  for (const std::string& folder : folders("memory")) {
    limit = std::min(limit, limit_in(folder + "memory.limit_in_bytes"));
  }
  return limit;
}

}  // namespace onnxrun
