#include "values/top.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "text.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

// The classes are the last axis that is not 1, as in [1,1000,1,1].
size_t class_count(const Value& value) {
  if (!has_real_numbers(value) || value.tensor().size() == 0) return 0;
  size_t count = 0;
  for (const int64_t size : value.shape()) count = size == 1 ? count : size;
  return count;
}

struct Class {
  size_t index;
  double score;
  double probability;
};

// Scores that are not probabilities already are taken for logits.
std::vector<Class> best_classes(std::span<const double> scores, size_t count) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](size_t i) { return std::isnan(scores[i]) ? -INFINITY : scores[i]; };
  std::ranges::stable_sort(order, std::greater(), rank);
  const double greatest = scores[order.front()];
  const bool are_logits = greatest > 1 || scores[order.back()] < 0;
  double sum = 0;
  for (const double score : scores) sum += std::exp(score - greatest);
  std::vector<Class> best;
  for (const size_t i : std::span(order).first(std::min(count, order.size()))) {
    best.push_back({i, scores[i], are_logits ? std::exp(scores[i] - greatest) / sum : scores[i]});
  }
  return best;
}

using Rows = std::vector<std::vector<Class>>;

void print_rows(const NamedValue& output, const Rows& rows, std::span<const std::string> labels) {
  fmt::print("{}: {}\n", escaped(output.name), describe(output.value));
  const bool several = rows.size() > 1;
  std::vector<std::vector<std::string>> table{
      {several ? "row" : "", "class", "score", "probability", labels.empty() ? "" : "label"}};
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const auto [index, score, probability] : rows[row]) {
      table.push_back({several ? std::to_string(row) : "", std::to_string(index),
                       fmt::format("{:#.4g}", score), fmt::format("{:.1f}%", probability * 100),
                       labels.empty() ? "" : labels[index]});
    }
  }
  print_table(">>>><", table);
}

std::string json_number(double number) {
  std::string json;
  append_json_elements(Tensor::scalar(number), json);
  return json;
}

std::string rows_as_json(const NamedValue& output, const Rows& rows,
                         std::span<const std::string> labels) {
  const auto class_as_json = [&](const Class& one) {
    return fmt::format(R"({{"class": {}, "score": {}, "probability": {}, "label": {}}})", one.index,
                       json_number(one.score), json_number(one.probability),
                       labels.empty() ? "null" : json_string(labels[one.index]));
  };
  return fmt::format(
      R"({{"name": {}, "top": {}}})", json_string(output.name),
      json_list(rows, [&](const auto& row) { return json_list(row, class_as_json); }));
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    lines.emplace_back(trimmed(line));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  }
  return lines;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  const Tensor file = read_file(path);
  return concerning(path, [&] {
    const std::string_view text = utf8_text(chars_of(file));
    std::vector<std::string> labels =
        extension_of(path) == ".json" ? parse_json_labels(text) : lines_of(text);
    if (labels.empty()) refuse("it holds no labels");
    return labels;
  });
}

void print_top(std::span<const NamedValue> outputs, std::span<const std::string> labels,
               const Options& options) {
  std::vector<std::string> passed_over;
  std::vector<std::string> json;
  for (const NamedValue& output : outputs) {
    const size_t classes = class_count(output.value);
    if (classes == 0 || (!labels.empty() && labels.size() != classes)) {
      passed_over.push_back(fmt::format("\"{}\" is {}", output.name, describe(output.value)));
      continue;
    }
    const Tensor scores = as_float64(output.value.tensor());
    const size_t count = options.top > 0 ? options.top : 5;
    Rows rows;
    for (size_t first = 0; first < scores.size(); first += classes) {
      rows.push_back(best_classes(scores.data<double>().subspan(first, classes), count));
    }
    if (options.json) json.push_back(rows_as_json(output, rows, labels));
    if (!options.json) print_rows(output, rows, labels);
  }
  if (passed_over.size() == outputs.size()) {
    refuse("no output has {}: {}",
           labels.empty() ? "scores of classes"
                          : fmt::format("a score for each of the {} in {}",
                                        counted(labels.size(), "label"), options.labels),
           joined(passed_over));
  }
  if (options.json) fmt::print("{{\"outputs\": [{}]}}\n", joined(json));
}

}  // namespace onnxrun::cli
