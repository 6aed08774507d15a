#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Shape joined_shape(const Infer& op) { return broadcast(op.shape(0), op.shape(1)); }

Kernel string_concat(Prepare& op) {
  Shape shape = joined_shape(op);
  op.output(0, DType::string, shape);
  if (shape.empty()) shape = {1};
  return [shape, a_strides = broadcast_strides(op.shape(0), shape),
          b_strides = broadcast_strides(op.shape(1), shape)](Run& run) {
    const int64_t length = shape.back();
    run.pool().for_ranges(shape.elements(), 20, [&](size_t first, size_t last, size_t) {
      while (first < last) {
        const std::string* a = run.in<std::string>(0) + offset_of(first, shape, a_strides);
        const std::string* b = run.in<std::string>(1) + offset_of(first, shape, b_strides);
        for (const size_t end = std::min(last, round_up(first + 1, length)); first < end; ++first) {
          run.out<std::string>(0)[first].assign(*a).append(*b);
          a += a_strides.back();
          b += b_strides.back();
        }
      }
    });
  };
}

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// Appends the pieces of `text`, cutting at most `cuts` times.
void split(std::string_view text, std::string_view delimiter, uint64_t cuts,
           std::vector<std::string_view>& pieces) {
  if (!delimiter.empty()) {
    for (size_t at = 0; cuts > 0 && (at = text.find(delimiter)) != std::string_view::npos; --cuts) {
      pieces.push_back(text.substr(0, at));
      text.remove_prefix(at + delimiter.size());
    }
    pieces.push_back(text);
    return;
  }
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  for (; !text.empty(); --cuts) {
    while (is_space(text.front())) text.remove_prefix(1);
    const auto end = cuts == 0 ? text.end() : std::ranges::find_if(text, is_space);
    pieces.emplace_back(text.begin(), end);
    text = {end, text.end()};
  }
}

void string_split(Run& run) {
  const auto delimiter = run.attributes().texts("delimiter");
  // A negative maxsplit, like none, sets no limit.
  const uint64_t cuts = run.attributes().integer_or("maxsplit", -1);
  const auto texts = run.input(0).data<std::string>();
  std::vector<std::string_view> pieces;
  std::vector<int64_t> counts;
  int64_t most = 0;
  for (const std::string& text : texts) {
    const size_t before = pieces.size();
    split(text, delimiter.empty() ? std::string_view() : delimiter[0], cuts, pieces);
    most = std::max(most, counts.emplace_back(pieces.size() - before));
  }
  std::ranges::copy(counts, run.allocate(1, DType::int64, run.shape(0)).data<int64_t>().begin());

  Shape shape = run.shape(0);
  shape.push_back(most);
  auto y = run.allocate(0, DType::string, shape).data<std::string>().begin();
  auto piece = pieces.begin();
  for (const int64_t count : counts) {
    for (int64_t i = 0; i < most; ++i) *y++ = i < count ? *piece++ : std::string_view();
  }
}

void infer_split(const Infer& op) {
  Shape shape = op.shape(0);
  op.output(1, shape);
  shape.push_back(kUnknown);
  op.output(0, shape);
}

constexpr OpRow kRows[] = {
    {"StringConcat", {20}, string_concat, {shaped<joined_shape>}},
    {"StringSplit", {20}, string_split, {infer_split}},
};

}  // namespace

std::span<const OpRow> string_ops() { return selected<kRows>(); }

}  // namespace onnxrun
