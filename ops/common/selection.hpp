#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "runtime/graph/op_row.hpp"
#include "selected_ops.hpp"

namespace onnxrun {

/// Whether a name is among some that are separated by spaces.
constexpr bool lists(std::string_view names, std::string_view name) {
  for (size_t at = 0; (at = names.find(name, at)) != std::string_view::npos; ++at) {
    const size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' '))
      return true;
  }
  return false;
}

/// Whether this build includes an operator.
constexpr bool is_selected(std::string_view op) {
  return kSelectedOps.empty() || std::ranges::find(kSelectedOps, op) != kSelectedOps.end();
}

/// The rows of a table that this build includes. The code behind the others is never linked.
template <const auto& kTable>
std::span<const OpRow> selected() {
  static constexpr auto kRows = [] {
    constexpr auto kWanted = [](const OpRow& row) { return is_selected(row.name); };
    std::array<OpRow, std::ranges::count_if(kTable, kWanted)> rows;
    std::ranges::copy_if(kTable, rows.begin(), kWanted);
    return rows;
  }();
  return kRows;
}

}  // namespace onnxrun
