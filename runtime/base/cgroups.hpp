#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxrun {

/// The limits that Linux's control groups, of version 1 or 2, set for this process. Each is the
/// tightest among its own group and that group's ancestors, or infinity.
class Cgroups {
 public:
  /// Returns a file's text, or "" if there is no such file.
  using ReadFile = std::string (*)(const std::string& path);
  explicit Cgroups(ReadFile read) : read_(read) {}

  double cpus() const;
  double memory() const;

 private:
  std::vector<std::string> folders(std::string_view controller) const;
  double limit_in(const std::string& path) const;

  ReadFile read_;
};

}  // namespace onnxrun
