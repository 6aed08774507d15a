#pragma once

#include <span>
#include <string>

namespace onnxrun::cli {

struct TestResult {
  std::string group;
  std::string name;
  double seconds = 0;
  /// Empty if the test passed.
  std::string failure;
};

/// The results as the JUnit XML that CI services read.
std::string junit_report(std::span<const TestResult> results);

}  // namespace onnxrun::cli
