#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "commands/commands.hpp"
#include "formats/data_set.hpp"
#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/junit.hpp"
#include "model_file.hpp"
#include "stopwatch.hpp"
#include "system.hpp"
#include "text.hpp"
#include "values/compare.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

constexpr Tolerance kOfficialTolerance{1e-3, 1e-7};

// `visited` stops a cycle of links.
void find_cases(const fs::path& folder, std::set<fs::path>& visited, std::vector<fs::path>& cases) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  if (fs::exists(fs::symlink_status(folder / "model.onnx"))) return cases.push_back(folder);
  std::set<fs::path> children;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) children.insert(entry);
  }
  for (const fs::path& child : children) find_cases(child, visited, cases);
}

void drop_cases(std::vector<fs::path>& cases, const std::string& pattern, bool that_match) {
  if (pattern.empty()) return;
  const RE2 regex(pattern, RE2::Quiet);
  if (!regex.ok()) throw UsageError("bad regular expression: " + regex.error());
  std::erase_if(cases, [&](const fs::path& folder) {
    return RE2::PartialMatch(folder.filename().string(), regex) == that_match;
  });
}

std::vector<fs::path> select_cases(const Options& options) {
  std::vector<fs::path> cases;
  std::set<fs::path> visited;
  for (const std::string& path : options.paths) {
    if (!fs::is_directory(path)) refuse("{} is not a folder", path);
    // This spelling ends in the folder's name, even for "." or "case/".
    find_cases((fs::absolute(path) / "").lexically_normal().parent_path(), visited, cases);
  }
  const size_t found = cases.size();
  if (found == 0) refuse("found no test case: a folder with model.onnx and test_data_set_0");
  drop_cases(cases, options.filter, false);
  drop_cases(cases, options.exclude, true);
  if (cases.empty()) refuse("the filters leave none of the {}", counted(found, "case"));
  return cases;
}

Tolerance tolerance_of(const fs::path& folder, const Options& options) {
  Tolerance tolerance = kOfficialTolerance;
  if (const fs::path path = folder / "data.json"; fs::exists(path)) {
    tolerance = concerning("data.json", [&] {
      return parse_json_tolerance(chars_of(read_file(path)), kOfficialTolerance);
    });
  }
  return {options.rtol.value_or(tolerance.relative), options.atol.value_or(tolerance.absolute)};
}

void check_data_set(const Model& model, Session& session, const fs::path& folder,
                    Tolerance tolerance) {
  const Outputs outputs = session.run(read_data_set(folder, model.inputs()));
  const auto files = numbered_entries(folder, "output_", ".pb");
  if (files.size() != outputs.size()) {
    refuse("the model has {}, but the case expects {}", counted(outputs.size(), "output"),
           files.size());
  }
  for (size_t i = 0; i < files.size(); ++i) {
    const ValueInfo& output = model.outputs()[i];
    const Tensor file = read_file(folder / fmt::format("output_{}.pb", i));
    const std::string found =
        difference(outputs[i], parse_value(bytes_of(file), output.type).value, tolerance);
    if (!found.empty()) refuse("output \"{}\": {}", output.name, found);
  }
}

// Why the case fails, or nothing.
std::string failure_of(const fs::path& folder, const Options& options) try {
  const Tolerance tolerance = tolerance_of(folder, options);
  const Model model = ModelFile((folder / "model.onnx").string(), options.run).load();
  Session session(model, session_options(options.run));
  const auto data_sets = numbered_entries(folder, "test_data_set_", "");
  for (const auto& data_set : data_sets) {
    const auto check = [&] { check_data_set(model, session, data_set.second, tolerance); };
    data_sets.size() == 1 ? check() : concerning(data_set.second.filename().string(), check);
  }
  return data_sets.empty() ? "the case has no test_data_set_N folder" : "";
} catch (const std::exception& error) {
  return error.what();
}

// One line on a terminal that shows the case being run, and is gone when it has finished.
class ProgressBar {
 public:
  ProgressBar(size_t done, size_t total, std::string_view name) {
    constexpr size_t kWidth = 24;
    if (!shown_) return;
    fmt::print(stderr, "[{:<{}}] {}/{} {:.38}", std::string(done * kWidth / total, '#'), kWidth,
               done, total, escaped(name));
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (shown_) std::fputs("\r\x1b[K", stderr);
  }

 private:
  bool shown_ = errors_go_to_terminal();
};

}  // namespace

bool test_command(const Options& options) {
  const std::vector<fs::path> cases = select_cases(options);
  std::vector<TestResult> results;
  size_t failed = 0;
  for (const fs::path& folder : cases) {
    TestResult result{folder.parent_path().filename().string(), folder.filename().string()};
    std::optional<ProgressBar> progress;
    if (options.run.verbose) {
      tell("running", folder.string());
    } else {
      progress.emplace(results.size(), cases.size(), result.name);
    }
    Stopwatch stopwatch;
    result.failure = failure_of(folder, options);
    result.seconds = stopwatch.lap();
    progress.reset();
    if (!result.failure.empty()) {
      ++failed;
      fmt::print("FAIL {}: {}\n", escaped(result.name), escaped(result.failure, "\n"));
      std::fflush(stdout);
    }
    results.push_back(std::move(result));
  }
  fmt::print("{} passed, {} failed\n", results.size() - failed, failed);
  if (!options.junit.empty()) write_file(options.junit, {junit_report(results)});
  return failed == 0;
}

}  // namespace onnxrun::cli
