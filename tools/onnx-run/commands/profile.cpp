#include "commands/profile.hpp"

#include <algorithm>
#include <map>

#include "formats/json.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

double gigaflops(const NodeProfile& entry) {
  return entry.seconds > 0 ? entry.flops / entry.seconds / 1e9 : 0;
}

// "f32[2] -> u8[2]" for "float32[2] -> uint8[2]", so that more rows fit on a line.
std::string abbreviated(std::string shapes) {
  for (const std::string_view word : {"float", "uint", "int"}) {
    for (size_t at = 0; (at = shapes.find(word, at)) != shapes.npos;) {
      shapes.erase(++at, word.size() - 1);
    }
  }
  return shapes;
}

}  // namespace

Profile::Profile(std::vector<NodeProfile> nodes, size_t runs)
    : nodes_(std::move(nodes)), runs_(static_cast<double>(runs)) {
  std::erase_if(nodes_, [](const NodeProfile& node) { return node.calls == 0; });
  std::map<std::string, NodeProfile> totals;
  for (const NodeProfile& node : nodes_) {
    NodeProfile& total = totals[node.op];
    total.op = node.op;
    total.calls += node.calls;
    total.seconds += node.seconds;
    total.flops += node.flops;
    seconds_ += node.seconds;
  }
  for (const auto& entry : totals) operators_.push_back(entry.second);
  for (auto* entries : {&nodes_, &operators_}) {
    std::ranges::sort(*entries, std::greater(), &NodeProfile::seconds);
  }
}

std::vector<std::string> Profile::figures(const NodeProfile& entry) const {
  return {duration_text(entry.seconds / runs_),
          fmt::format("{:.1f}%", seconds_ > 0 ? 100 * entry.seconds / seconds_ : 0),
          fmt::format("{:g}", static_cast<double>(entry.calls) / runs_),
          entry.flops > 0 ? fmt::format("{:.1f}", gigaflops(entry)) : "", entry.op};
}

void Profile::print(bool all_nodes) const {
  constexpr size_t kSlowest = 25;
  std::vector<std::vector<std::string>> rows{{"time", "share", "calls", "GFLOP/s", "operator"}};
  for (const NodeProfile& total : operators_) rows.push_back(figures(total));
  fmt::print("\n");
  print_table(">>>><", rows);

  rows.resize(1);
  rows[0].insert(rows[0].end(), {"node", "shapes"});
  const size_t shown = all_nodes ? nodes_.size() : std::min(kSlowest, nodes_.size());
  for (const NodeProfile& node : std::span(nodes_).first(shown)) {
    auto& row = rows.emplace_back(figures(node));
    row.insert(row.end(), {tail_of(node.name, 40), abbreviated(node.shapes)});
  }
  fmt::print("\n");
  print_table(">>>><<<", rows);
  if (shown < nodes_.size()) {
    fmt::print("and {}; -v lists all\n", counted(nodes_.size() - shown, "faster node"));
  }
}

std::string Profile::json_figures(const NodeProfile& entry) const {
  return fmt::format(R"("op": {}, "calls": {}, "us": {:.3f}, "gflops": {:.3f})",
                     json_string(entry.op), static_cast<double>(entry.calls) / runs_,
                     entry.seconds / runs_ * 1e6, gigaflops(entry));
}

std::string Profile::json_members() const {
  const auto operator_json = [&](const NodeProfile& total) {
    return fmt::format("{{{}}}", json_figures(total));
  };
  const auto node_json = [&](const NodeProfile& node) {
    return fmt::format(R"({{"name": {}, "shapes": {}, {}}})", json_string(node.name),
                       json_string(node.shapes), json_figures(node));
  };
  return fmt::format(R"("operators": {}, "nodes": {})", json_list(operators_, operator_json),
                     json_list(nodes_, node_json));
}

}  // namespace onnxrun::cli
