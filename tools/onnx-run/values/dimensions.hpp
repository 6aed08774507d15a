#pragma once

// The sizes of named axes. Exporters name some by a formula, such as "past_length + length".

#include <map>
#include <span>
#include <string>
#include <vector>

#include "onnxrun/model.hpp"

namespace onnxrun::cli {

/// The axes of the tensors in a value of this type.
std::span<const Dimension> axes_of(const ValueType& type);

class DimensionSizes {
 public:
  explicit DimensionSizes(std::span<const ValueInfo> inputs);

  /// Those of the inputs' axes, and of the terms in their formulas.
  std::span<const std::string> names() const { return names_; }
  /// Does nothing for a name that has a size already.
  void set(const std::string& name, int64_t size) { sizes_.emplace(name, size); }
  /// Where a formula has a size, gives its terms sizes that add up to it.
  void solve();
  /// As set, or by its formula, or else 1.
  int64_t size_of(const std::string& name);
  /// The sizes that nothing settled, such as "batch=1".
  const std::vector<std::string>& guesses() const { return guesses_; }

 private:
  /// A product of a number and names.
  struct Term {
    int64_t factor = 1;
    std::vector<std::string> names = {};
  };

  /// A sum of terms, or nothing for a plain name.
  static std::vector<Term> parse_formula(std::string_view text);
  int64_t sum_of(std::span<const Term> terms);

  std::vector<std::string> names_;
  std::map<std::string, std::vector<Term>> formulas_;
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> guesses_;
};

}  // namespace onnxrun::cli
