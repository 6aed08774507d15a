#include "formats/dot.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

// Text for a label in Graphviz's HTML, where a backslash still starts an escape.
std::string label_text(std::string_view text) {
  std::string result;
  for (const char letter : escaped(tail_of(text, 36))) {
    const bool special = std::string_view("<>&\"]").find(letter) != std::string_view::npos;
    result +=
        special ? fmt::format("&#{};", int{letter}) : std::string(letter == '\\' ? 2 : 1, letter);
  }
  return result;
}

// The attributes of an edge that carries a value of this type.
std::string shape_label(const ValueType& type) {
  if (!type.shape) return "";
  const std::string text = describe(type);
  return fmt::format(" [label=< {} >]", label_text(text.substr(text.find('['))));
}

// The operators that a fusion stands for.
void list_fused(const NodeOutline& node, std::vector<std::string>& ops) {
  if (!node.is_fusion() && std::ranges::count(ops, node.op) == 0) ops.push_back(node.op);
  for (const BodyOutline& body : node.bodies) {
    for (const NodeOutline& inner : body.graph.nodes) list_fused(inner, ops);
  }
}

class DotWriter {
 public:
  std::string write(const ModelOutline& model) {
    dot_ = R"(digraph model {
  graph [fontname=Helvetica, fontsize=10, ranksep=0.3, nodesep=0.25, color="#9aa5b1"]
  node [fontname=Helvetica, fontsize=11, shape=box, style="rounded,filled", color="#52606d", height=0.3]
  edge [fontname=Helvetica, fontsize=8, color="#52606d", arrowsize=0.6]
)";
    const GraphOutline& graph = model.graph;
    Sources sources(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (graph.values[graph.inputs[i]].shape) continue;
      sources[graph.inputs[i]] = terminal(model.inputs[i].name, describe(model.inputs[i].type));
    }
    nodes(graph, sources);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      edge(sources[graph.outputs[i]],
           terminal(model.outputs[i].name, describe(model.outputs[i].type)));
    }
    return dot_ + edges_ + "}\n";
  }

 private:
  /// For each value, the box that it comes from, or 0.
  using Sources = std::vector<int>;

  int box(std::string_view title, std::span<const std::string> details, std::string_view colour) {
    std::string rows = fmt::format("<tr><td><b>{} </b></td></tr>", label_text(title));
    for (const std::string& detail : details) {
      if (detail.empty()) continue;
      rows +=
          fmt::format(R"(<tr><td><font point-size="8">{} </font></td></tr>)", label_text(detail));
    }
    const auto label =
        fmt::format(R"(<table border="0" cellspacing="0" cellpadding="1">{}</table>)", rows);
    dot_ += fmt::format("  n{} [label=<{}>, fillcolor=\"{}\"]\n", ++boxes_, label, colour);
    return boxes_;
  }

  int terminal(const std::string& name, const std::string& type) {
    return box(name, std::span(&type, 1), "#fff3c4");
  }

  // Edges come last: one inside a cluster would pull its other end in.
  void edge(int from, int to, const std::string& style = "") {
    if (from != 0 && drawn_.emplace(from, to, style).second) {
      edges_ += fmt::format("  n{} -> n{}{}\n", from, to, style);
    }
  }

  void nodes(const GraphOutline& graph, Sources& sources) {
    constexpr size_t kMostDetails = 7;
    for (const NodeOutline& node : graph.nodes) {
      const auto operands = std::span(node.inputs).first(node.inputs.size() - node.captures);
      std::vector<std::string> fused;
      if (node.is_fusion()) list_fused(node, fused);
      std::vector<std::string> details{node.name, joined(fused, " ")};
      for (const int input : operands) {
        if (input == GraphOutline::kLeftOut || !graph.values[input].shape) continue;
        const ValueOutline& constant = graph.values[input];
        details.push_back(fmt::format("{}{}", name_of(constant.dtype), to_string(*constant.shape)));
      }
      if (details.size() > kMostDetails) {
        details.resize(kMostDetails);
        details.back() = "...";
      }
      const int self = box(node.op, details, node.supported ? "#e3effa" : "#ffbdbd");
      for (const int input : operands) {
        if (input != GraphOutline::kLeftOut)
          edge(sources[input], self, shape_label(graph.values[input].type));
      }
      for (const BodyOutline& inner : node.bodies) {
        if (!node.is_fusion()) body(inner, node, sources, self);
      }
      for (const int output : node.outputs) {
        if (output != GraphOutline::kLeftOut) sources[output] = self;
      }
    }
  }

  void body(const BodyOutline& body, const NodeOutline& owner, const Sources& outer,
            int owner_box) {
    const GraphOutline& graph = body.graph;
    dot_ +=
        fmt::format("  subgraph cluster_{} {{\n  label=<{} >\n", ++boxes_, label_text(body.name));
    Sources sources(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const size_t from_end = graph.inputs.size() - i;
      sources[graph.inputs[i]] = from_end <= owner.captures
                                     ? outer[owner.inputs[owner.inputs.size() - from_end]]
                                     : terminal(graph.values[graph.inputs[i]].name, "");
    }
    nodes(graph, sources);
    dot_ += "  }\n";
    for (const int output : graph.outputs) edge(sources[output], owner_box, " [style=dashed]");
  }

  std::string dot_;
  std::string edges_;
  std::set<std::tuple<int, int, std::string>> drawn_;
  int boxes_ = 0;
};

}  // namespace

std::string to_dot(const ModelOutline& model) { return DotWriter().write(model); }

}  // namespace onnxrun::cli
