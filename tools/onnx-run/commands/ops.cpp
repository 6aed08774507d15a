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
  for (const OperatorInfo& op : operators) {
    rows.push_back({op.domain.empty() ? op.name : op.domain + ":" + op.name, versions_text(op)});
  }
  print_table("<<", rows);
}

}  // namespace

bool ops_command(const Options& options) {
  list_supported(options.json);
  return true;
}

}  // namespace onnxrun::cli
