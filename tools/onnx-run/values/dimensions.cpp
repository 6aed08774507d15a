#include "values/dimensions.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "text.hpp"

namespace onnxrun::cli {

std::span<const Dimension> axes_of(const ValueType& type) {
  if (!type.element.empty()) return axes_of(type.element[0]);
  return type.shape ? std::span(*type.shape) : std::span<const Dimension>();
}

std::vector<DimensionSizes::Term> DimensionSizes::parse_formula(std::string_view text) {
  // A hyphen alone, as in "batch-size", makes no formula.
  const bool computes = text.find_first_of("+*") != text.npos || text.find(" - ") != text.npos;
  if (!computes || text.find_first_of("()/") != text.npos) return {};
  std::vector<Term> terms(1);
  for (size_t at = 0; at <= text.size(); ++at) {
    const size_t end = std::min(text.find_first_of("+-*", at), text.size());
    const std::string_view word = trimmed(text.substr(at, end - at));
    if (word.empty()) return {};
    int32_t number = 0;
    const char* last = word.data() + word.size();
    if (std::from_chars(word.data(), last, number).ptr != last) {
      terms.back().names.emplace_back(word);
    } else if (std::abs(terms.back().factor *= number) > INT32_MAX) {
      return {};
    }
    at = end;
    if (at < text.size() && text[at] != '*') terms.push_back({text[at] == '-' ? -1 : 1});
  }
  return terms;
}

DimensionSizes::DimensionSizes(std::span<const ValueInfo> inputs) {
  const auto has = [&](std::string_view name) { return std::ranges::count(names_, name) > 0; };
  for (const ValueInfo& input : inputs) {
    for (const Dimension& axis : axes_of(input.type)) {
      if (axis.name.empty() || has(axis.name)) continue;
      names_.push_back(axis.name);
      const std::vector<Term> terms = parse_formula(axis.name);
      if (!terms.empty()) formulas_[axis.name] = terms;
      for (const Term& term : terms) {
        for (const std::string& name : term.names) {
          if (!has(name)) names_.push_back(name);
        }
      }
    }
  }
  // ONNX Runtime's exporters spell that sum so.
  for (const std::string& total : names_) {
    if (!total.starts_with("total_") || formulas_.contains(total)) continue;
    const std::string fresh = total.substr(total.find('_') + 1);
    const bool is_plain = !fresh.starts_with("total_") && !formulas_.contains(fresh);
    if (is_plain && has(fresh) && has("past_" + fresh)) {
      formulas_[total] = {{1, {"past_" + fresh}}, {1, {fresh}}};
    }
  }
}

void DimensionSizes::solve() {
  for (auto [name, terms] : formulas_) {
    const auto unknown = std::ranges::find_if(terms, [&](const Term& term) {
      return term.factor != 0 && term.names.size() == 1 && !sizes_.contains(term.names[0]);
    });
    if (!sizes_.contains(name) || unknown == terms.end()) continue;
    const Term term = *unknown;
    terms.erase(unknown);
    const int64_t size = (sizes_[name] - sum_of(terms)) / term.factor;
    if (size >= 0) set(term.names[0], size);
  }
}

int64_t DimensionSizes::size_of(const std::string& name) {
  if (sizes_.contains(name)) return sizes_[name];
  if (formulas_.contains(name)) return sizes_[name] = std::max<int64_t>(sum_of(formulas_[name]), 0);
  guesses_.push_back(name + "=1");
  return sizes_[name] = 1;
}

int64_t DimensionSizes::sum_of(std::span<const Term> terms) {
  double sum = 0;
  for (const Term& term : terms) {
    auto product = static_cast<double>(term.factor);
    for (const std::string& name : term.names) product *= static_cast<double>(size_of(name));
    sum += product;
  }
  if (!(std::abs(sum) < 0x1p53)) refuse("the size of an axis overflows");
  return static_cast<int64_t>(sum);
}

}  // namespace onnxrun::cli
