#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ops/fusions/movement/axis_rules.hpp"

namespace onnxrun {

/// A region is a connected set of nodes that can work with their axes in any order. Giving it
/// an order replaces each of its values by one that, transposed by that order, gives it back. That
/// adds a Transpose wherever a value crosses the border, and so cancels those that are there.
class Regions {
 public:
  explicit Regions(Graph& graph);

  /// Gives an order to each region for which, by a rough count, less is then transposed. Returns
  /// whether there is any.
  bool choose();

  const std::optional<AxisRule>& rule(int node) const { return rules_[node]; }
  /// -1 if it is not known.
  int rank(ValueId value) const {
    const Shape* shape = graph_.shape(value);
    return shape != nullptr ? static_cast<int>(shape->size()) : -1;
  }
  /// The order that a node's region is to get, or null.
  const Shape* order_of(int node);
  /// Whether anything needs a value in its original order once its region is permuted.
  bool leaves_region(ValueId value) const;

 private:
  struct Region {
    void save(const Shape& by, float amount) { savings[{by.begin(), by.end()}] += amount; }

    // What permuting costs whatever the order, and what each order saves.
    float cost = 0;
    std::map<std::vector<int64_t>, float> savings;
    bool is_elementwise = true;
    std::optional<Shape> order;
  };

  struct Use {
    const Node* node;
    // Whether it is an operand that follows the order of its node's region.
    bool follows;
  };

  struct ValueInfo {
    const Node* producer = nullptr;
    std::vector<Use> uses;
    bool is_output = false;
    // Whether its producer is in its region.
    bool inside = false;
    // A guess, relative to the values that enter the region.
    float size = 1;
    // Leads to the value that stands for its region.
    ValueId parent = kNoValue;
  };

  ValueId anchor(int node) const;
  ValueId root(ValueId value);
  void join(ValueId value, ValueId other);
  void connect(int index);
  bool comes_from_transpose(ValueId value) const;
  bool leads_to_transpose(const Node* node) const;
  void weigh_node(int index);
  void weigh_value(ValueId value, Region& region);

  Graph& graph_;
  std::vector<std::optional<AxisRule>> rules_;
  std::vector<ValueInfo> values_;
  std::map<ValueId, Region> regions_;
};

}  // namespace onnxrun
