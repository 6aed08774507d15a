#include <set>

#include "commands/commands.hpp"
#include "formats/json.hpp"
#include "model_file.hpp"
#include "onnxrun/extras.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

std::string versions_text(const OperatorInfo& op) {
  std::vector<std::string> versions;
  for (const int version : op.versions) versions.push_back(std::to_string(version));
  return joined(versions);
}

void list_supported(bool as_json) {
  const std::vector<OperatorInfo> operators = supported_operators(extra_operators());
  if (as_json) {
    fmt::print("{{\"operators\": {}}}\n", json_list(operators, [](const OperatorInfo& op) {
                 return fmt::format(R"({{"domain": {}, "name": {}, "versions": [{}]}})",
                                    json_string(op.domain), json_string(op.name),
                                    versions_text(op));
               }));
    return;
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(operators.size());
  for (const OperatorInfo& op : operators) {
    rows.push_back({op.domain.empty() ? op.name : op.domain + ":" + op.name, versions_text(op)});
  }
  print_table("<<", rows);
}

void list_needed(const Options& options) {
  std::set<std::string> needed;
  for (const std::string& path : options.paths) {
    const ModelOutline model = ModelFile(path, options.run).outline(/*optimized=*/true);
    if (!model.problems.empty()) refuse("{}: {}", path, joined(model.problems, "\n  "));
    needed.insert(model.needed_operators.begin(), model.needed_operators.end());
  }
  if (options.json) {
    fmt::print("{{\"operators\": {}}}\n", json_list(needed, json_string));
  } else {
    fmt::print("{}\n", joined(std::vector(needed.begin(), needed.end()), ";"));
  }
}

}  // namespace

bool ops_command(const Options& options) {
  options.paths.empty() ? list_supported(options.json) : list_needed(options);
  return true;
}

}  // namespace onnxrun::cli
