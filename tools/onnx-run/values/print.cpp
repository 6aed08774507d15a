#include "values/print.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/json.hpp"
#include "text.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

constexpr size_t kMostElements = 200;
constexpr size_t kMostItems = 10;
constexpr size_t kLineWidth = 80;
// Large tensors are widened and printed in pieces that stay in the cache.
constexpr size_t kPiece = 4096;
constexpr int64_t kEllipsis = -1;

// The positions to show of so many: all, or `edge` from each end with kEllipsis between.
std::vector<int64_t> shown_positions(int64_t count, int64_t edge) {
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < count; ++i) {
    if (i == edge && count > 2 * edge) {
      positions.push_back(kEllipsis);
      i = count - edge;
    }
    if (i < count) positions.push_back(i);
  }
  return positions;
}

class TensorText {
 public:
  explicit TensorText(const Tensor& tensor)
      : tensor_(tensor), edges_(Shape::filled(tensor.rank(), 0)) {
    // The last axes matter most, so they get their share of the elements first.
    int64_t room = kMostElements;
    for (size_t axis = tensor.rank(); axis-- > 0;) {
      const int64_t size = tensor.shape()[axis];
      const int64_t edge = axis + 2 < tensor.rank() ? 1 : 3;
      edges_[axis] =
          tensor.size() <= kMostElements ? size : std::max<int64_t>(1, std::min(edge, room / 2));
      room /= std::max<int64_t>(1, std::min(size, 2 * edges_[axis]));
    }
  }

  std::string text() {
    if (tensor_.size() == 0) return "[]";
    block(0, 0);  // The first pass finds the width of a column.
    return block(0, 0);
  }

 private:
  // Lines up the decimal points.
  std::string aligned(const std::string& element) {
    if (tensor_.dtype() == DType::string) return element;
    const size_t whole = std::min(element.find('.'), element.size());
    before_point_ = std::max(before_point_, whole);
    from_point_ = std::max(from_point_, element.size() - whole);
    return fmt::format("{:>{}}{:<{}}", element.substr(0, whole), before_point_,
                       element.substr(whole), from_point_);
  }

  std::string block(size_t axis, int64_t first) {
    const size_t rank = tensor_.rank();
    if (axis == rank) return aligned(element_text(tensor_, first));
    std::string text = "[";
    size_t column = axis + 1;
    const int64_t stride = tensor_.shape().elements(axis + 1);
    for (const int64_t i : shown_positions(tensor_.shape()[axis], edges_[axis])) {
      const std::string part = i == kEllipsis ? "..." : block(axis + 1, first + i * stride);
      if (i != 0 && axis + 1 == rank && column + part.size() + rank < kLineWidth) {
        text += ' ';
        ++column;
      } else if (i != 0) {
        text.append(axis + 2 < rank ? 2 : 1, '\n').append(axis + 1, ' ');
        column = axis + 1;
      }
      text += part;
      column += part.size();
    }
    return text + "]";
  }

  const Tensor& tensor_;
  Shape edges_;
  size_t before_point_ = 0;
  size_t from_point_ = 0;
};

std::string statistics(const Tensor& tensor) {
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  double sum = 0;
  size_t nans = 0;
  for (size_t first = 0; first < tensor.size(); first += kPiece) {
    const Tensor piece =
        as_float64(stretch_of(tensor, first, std::min(kPiece, tensor.size() - first)));
    for (const double number : piece.data<double>()) {
      min = std::min(min, number);
      max = std::max(max, number);
      if (std::isnan(number)) {
        ++nans;
      } else {
        sum += number;
      }
    }
  }
  if (nans == tensor.size()) return "all NaN";
  return fmt::format("min {:.7g}, max {:.7g}, mean {:.7g}{}", min, max,
                     sum / static_cast<double>(tensor.size() - nans),
                     nans > 0 ? ", apart from " + counted(nans, "NaN") : "");
}

std::string map_text(const Value& map) {
  std::vector<std::string> entries;
  for (const int64_t i : shown_positions(static_cast<int64_t>(map.keys().size()), kMostItems)) {
    entries.push_back(i == kEllipsis
                          ? "..."
                          : element_text(map.keys(), i) + ": " + element_text(map.values(), i));
  }
  return "{" + joined(entries) + "}";
}

void print_value(const std::string& name, const Value& value) {
  fmt::print("{}: {}\n", escaped(name), describe(value));
  if (value.kind() == Value::Kind::map) fmt::print("{}\n", map_text(value));
  if (value.kind() == Value::Kind::sequence) {
    const auto items = value.items();
    for (const int64_t i : shown_positions(static_cast<int64_t>(items.size()), kMostItems / 2)) {
      i == kEllipsis ? fmt::print("...\n") : print_value(fmt::format("{}[{}]", name, i), items[i]);
    }
  }
  if (!value.is_tensor()) return;
  const Tensor& tensor = value.tensor();
  fmt::print("{}\n", TensorText(tensor).text());
  const bool ordered = tensor.dtype() != DType::string && !is_complex(tensor.dtype());
  if (ordered && tensor.size() > kMostElements) fmt::print("{}\n", statistics(tensor));
}

// Writes a document of any size through a small buffer.
class JsonPrinter {
 public:
  void outputs(std::span<const NamedValue> values) {
    json_ += "{\"outputs\": [";
    for (const NamedValue& named : values) {
      json_ += fmt::format("{}\n  {{\"name\": {}, ", &named == values.data() ? "" : ",",
                           json_string(named.name));
      members(named.value);
      json_ += '}';
    }
    fmt::print("{}\n]}}\n", json_);
  }

 private:
  void members(const Value& value) {
    const auto head = [&](std::string_view dtype, std::span<const int64_t> shape) {
      json_ += fmt::format(R"("dtype": "{}", "shape": {}, "data": )", dtype, to_string(shape));
    };
    switch (value.kind()) {
      case Value::Kind::none: json_ += R"("dtype": null, "shape": null, "data": null)"; return;
      case Value::Kind::tensor:
        head(name_of(value.dtype()), value.shape());
        if (value.tensor().size() > 0) return nested(value.tensor(), 0, 0);
        json_ += "[]";
        return;
      case Value::Kind::map: head("map", value.keys().shape()); return entries(value);
      case Value::Kind::sequence:
        head("sequence", Shape{static_cast<int64_t>(value.items().size())});
        return items(value.items());
    }
  }

  void nested(const Tensor& tensor, size_t axis, size_t first) {
    if (tensor.rank() == 0) return append_json_elements(tensor, json_);
    const size_t count = tensor.shape()[axis];
    const bool last = axis + 1 == tensor.rank();
    json_ += '[';
    for (size_t i = 0; i < count; i += last ? kPiece : 1) {
      if (i > 0) json_ += ", ";
      if (last) {
        append_json_elements(stretch_of(tensor, first + i, std::min(kPiece, count - i)), json_);
      } else {
        nested(tensor, axis + 1, first + i * tensor.shape().elements(axis + 1));
      }
      if (json_.size() < 16 * kPiece) continue;
      fmt::print("{}", json_);
      json_.clear();
    }
    json_ += ']';
  }

  void items(std::span<const Value> values) {
    json_ += '[';
    for (const Value& item : values) {
      json_ += &item == values.data() ? "{" : ", {";
      members(item);
      json_ += '}';
    }
    json_ += ']';
  }

  void entries(const Value& map) {
    const Tensor& keys = map.keys();
    json_ += '{';
    for (size_t i = 0; i < keys.size(); ++i) {
      const bool textual = keys.dtype() == DType::string;
      json_ +=
          fmt::format("{}{}: ", i > 0 ? ", " : "",
                      json_string(textual ? keys.data<std::string>()[i] : element_text(keys, i)));
      append_json_elements(stretch_of(map.values(), i, 1), json_);
    }
    json_ += '}';
  }

  std::string json_;
};

}  // namespace

void print_values(std::span<const NamedValue> values) {
  for (const NamedValue& named : values) {
    if (&named != values.data()) fmt::print("\n");
    print_value(named.name, named.value);
  }
}

bool print_frames(std::span<const NamedValue> stacked, double frame_seconds) {
  constexpr int64_t kMostColumns = 8;
  std::vector<std::vector<std::string>> table{{"seconds"}};
  for (const auto& [name, value] : stacked) {
    if (!value.is_tensor()) return false;
    const int64_t count = value.shape().elements(1);
    if (std::ssize(table[0]) + count > 1 + kMostColumns) return false;
    for (int64_t i = 0; i < count; ++i) {
      table[0].push_back(count == 1 ? name : fmt::format("{}[{}]", name, i));
    }
  }
  for (int64_t frame = 0; !stacked.empty() && frame < stacked[0].value.shape()[0]; ++frame) {
    table.push_back({fmt::format("{:.3f}", static_cast<double>(frame) * frame_seconds)});
    for (const auto& [name, value] : stacked) {
      const int64_t count = value.shape().elements(1);
      for (int64_t i = 0; i < count; ++i) {
        table.back().push_back(element_text(value.tensor(), frame * count + i));
      }
    }
  }
  print_table(">" + std::string(kMostColumns, '<'), table);
  return true;
}

void print_values_as_json(std::span<const NamedValue> values) { JsonPrinter().outputs(values); }

}  // namespace onnxrun::cli
