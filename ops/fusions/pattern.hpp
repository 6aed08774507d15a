#pragma once

// Finds a formula among a graph's nodes:
//
//   const Pattern x = any();
//   const Pattern gelu = x * (op("Erf", {x / near(std::numbers::sqrt2)}) + 1) * 0.5;
//   if (Match match(editor); match.at(node.outputs[0], gelu)) ... match[x] ...
//
// A match guarantees that one node can take the formula's place:
// - Sums and products match in any order. A product also matches in any grouping, with its numbers
//   multiplied together or divided by, and with a repeated factor as a Pow.
// - A pattern that stands twice in a formula matches one value.
// - No value inside the formula is read from outside, is a graph output, or is also an operand.
// - No number raises the result's rank, and no node broadcasts by the rules before opset 7.

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/passes/editor.hpp"

namespace onnxrun::pattern {

/// A further condition on the value that a pattern matches.
using Test = bool (*)(const Editor& editor, ValueId value);

/// Copies stand for the same value.
class Pattern {
 public:
  struct Term;
  explicit Pattern(Term term);
  /// A constant with one element, which is this number.
  Pattern(double number);  // NOLINT(google-explicit-constructor): for formulas

  const Term* operator->() const { return term_.get(); }

 private:
  std::shared_ptr<const Term> term_;
};

Pattern any(Test test = nullptr);
/// A constant with one element: any, or this number as the formula's type holds it. In a product,
/// the former stands for all its numbers, of which there may be none.
Pattern number();
Pattern near(double number);
/// The first output of a node, whose further inputs may be anything.
Pattern op(std::string_view name, std::vector<Pattern> inputs, Test test = nullptr);

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);
/// The first that lets the whole formula match.
Pattern operator|(const Pattern& a, const Pattern& b);

class Match {
 public:
  explicit Match(Editor& editor) : editor_(editor) {}

  /// Whether `formula` makes `result`. `accept` may turn one way of matching down for the next.
  bool at(ValueId result, const Pattern& formula, FunctionRef<bool()> accept = {});
  /// Whether the one node that reads `value` computes `formula`, with `value` as its `operand`.
  bool after(ValueId value, const Pattern& operand, const Pattern& formula);

  /// What a part of the formula matched; kNoValue if it is in an alternative that did not.
  ValueId operator[](const Pattern& part) const;
  bool has(const Pattern& part) const { return (*this)[part] != kNoValue; }
  /// The node behind a part that matched.
  Node& node(const Pattern& part) const { return *editor_.producer((*this)[part]); }
  double number(const Pattern& part) const;

 private:
  using Rest = FunctionRef<bool()>;
  struct Binding {
    const Pattern::Term* term;
    ValueId value;
    double number = 0;
  };
  struct Product {
    double coefficient = 1;
    std::vector<ValueId> factors;
  };

  const Binding* find(const Pattern& part) const;
  bool match(const Pattern& part, ValueId value, Rest rest);
  bool match_term(const Pattern& part, ValueId value, Rest rest);
  bool match_each(std::span<const Pattern> parts, std::span<const ValueId> values, Rest rest);
  bool match_product(const Pattern& part, ValueId value, Rest rest);
  bool add_factors(ValueId value, Product& product, size_t most);
  const Node* take_producer(ValueId value);
  std::optional<double> take_number(ValueId value);
  bool is_close(double found, const Pattern& wanted) const;
  bool is_self_contained() const;

  Editor& editor_;
  ValueId result_ = kNoValue;
  std::vector<Binding> bindings_;
  std::vector<const Node*> nodes_;
  /// The largest among the numbers.
  size_t rank_ = 0;
};

}  // namespace onnxrun::pattern
