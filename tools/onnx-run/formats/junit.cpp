#include "formats/junit.hpp"

#include "text.hpp"

namespace onnxrun::cli {
namespace {

std::string xml_attribute(std::string_view text) {
  std::string result;
  for (const char letter : escaped(text, "\n")) {
    const bool special = std::string_view("<>&\"\n").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

}  // namespace

std::string junit_report(std::span<const TestResult> results) {
  std::string cases;
  size_t failures = 0;
  double seconds = 0;
  for (const TestResult& result : results) {
    seconds += result.seconds;
    cases += fmt::format(R"(  <testcase classname="{}" name="{}" time="{:.6f}">)",
                         xml_attribute(result.group), xml_attribute(result.name), result.seconds);
    if (!result.failure.empty()) {
      ++failures;
      cases += fmt::format(R"(<failure message="{}"/>)", xml_attribute(result.failure));
    }
    cases += "</testcase>\n";
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="onnx-run" tests="{}" failures="{}" errors="0" time="{:.6f}">
{}</testsuite>
)",
                     results.size(), failures, seconds, cases);
}

}  // namespace onnxrun::cli
