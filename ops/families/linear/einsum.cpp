// Einsum, lowered to Transpose, ReduceSum and MatMul.

#include <string>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// A character for each axis. The axes of an ellipsis have the codes 1, 2, ... counted from its
/// end, so that they broadcast.
using Labels = std::string;

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

template <class Predicate>
Labels those(Labels labels, const Predicate& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

constexpr std::string_view kEllipsis = "...";

Labels ellipsis_labels(size_t count) {
  Labels labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

Labels parse_term(std::string term, size_t ellipsis_axes) {
  const size_t at = term.find(kEllipsis);
  if (at != Labels::npos) term.erase(at, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  require(std::ranges::all_of(term, is_letter), "a term may hold only letters and one ellipsis");
  if (at != Labels::npos) term.insert(at, ellipsis_labels(ellipsis_axes));
  return term;
}

struct Equation {
  explicit Equation(const Infer& op) {
    const std::string text =
        those(op.attributes().text("equation"), [](char c) { return c != ' '; });
    const size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow) + ',';
    const size_t terms = std::ranges::count(left, ',');
    require(terms == op.input_count(), "the equation has {} terms for {} inputs", terms,
            op.input_count());

    sizes.fill(1);
    size_t ellipsis_axes = 0;
    for (size_t i = 0, start = 0; i < terms; ++i) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      start += term.size() + 1;
      const size_t unnamed = op.rank(i) - std::min(op.rank(i), parse_term(term, 0).size());
      inputs.push_back(parse_term(term, unnamed));
      require(inputs[i].size() == op.rank(i), "the term \"{}\" does not fit {}", term, op.shape(i));
      ellipsis_axes = std::max(ellipsis_axes, unnamed);
      record_sizes(inputs[i], op.shape(i));
    }

    Labels all;
    for (const Labels& labels : inputs) all += labels;
    if (arrow == Labels::npos) {
      output = those(all, [&](char c) { return c >= 'A' && std::ranges::count(all, c) == 1; });
      std::ranges::sort(output);
      output.insert(0, ellipsis_labels(ellipsis_axes));
    } else {
      output = parse_term(text.substr(arrow + 2), ellipsis_axes);
    }
    for (const char label : output) {
      require(has(all, label), "the output's \"{}\" is in no input", label);
      require(std::ranges::count(output, label) == 1, "the output repeats \"{}\"", label);
    }
  }

  void record_sizes(const Labels& labels, const Shape& shape) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& size = sizes[labels[axis]];
      require(may_equal(shape[axis], shape[labels.find(labels[axis])]),
              "a diagonal of {} needs axes of the same size", shape);
      require(size == 1 || shape[axis] == 1 || may_equal(shape[axis], size),
              "axis {} of {} must have the size {}", axis, shape, size);
      size = broadcast({size}, {shape[axis]})[0];
    }
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes[label]);
    return shape;
  }

  std::vector<Labels> inputs;
  Labels output;
  std::array<int64_t, 128> sizes;
};

/// Axes of size 1 are dropped on the way in and restored at the end, which settles broadcasting.
class Lowering {
 public:
  explicit Lowering(Prepare& op) : op_(op), equation_(op), graph_(op) {}

  Kernel finish() {
    std::vector<Operand> operands;
    for (size_t i = 0; i < op_.input_count(); ++i) operands.push_back(load(i));
    // What the output and the operands from an index on still need.
    std::vector<Labels> needed(operands.size() + 1, equation_.output);
    for (size_t i = operands.size(); i-- > 0;) {
      needed[i] = needed[i + 1] +
                  those(operands[i].labels, [&](char label) { return !has(needed[i + 1], label); });
    }

    Operand result = sum_all_but(operands[0], needed[1]);
    for (size_t i = 1; i < operands.size(); ++i) {
      result =
          contract(result, sum_all_but(operands[i], result.labels + needed[i + 1]), needed[i + 1]);
    }
    const Labels order = those(equation_.output, [&](char c) { return has(result.labels, c); });
    return graph_.finish(
        {graph_.reshape(arrange(result, order), equation_.shape_of(equation_.output))});
  }

 private:
  struct Operand {
    ValueId value;
    Labels labels;
  };

  int64_t elements(const Labels& labels) const { return equation_.shape_of(labels).elements(); }

  ValueId arrange(const Operand& operand, const Labels& order) {
    if (order == operand.labels) return operand.value;
    Labels unused = operand.labels;
    Shape permutation;
    for (const char label : order) {
      permutation.push_back(static_cast<int64_t>(unused.find(label)));
      unused[permutation.back()] = '\0';
    }
    return graph_.transpose(operand.value, permutation);
  }

  Operand load(size_t input) {
    Operand operand;
    for (size_t axis = 0; axis < op_.rank(input); ++axis) {
      if (op_.shape(input)[axis] != 1) operand.labels += equation_.inputs[input][axis];
    }
    operand.value = graph_.reshape(graph_.input(input), equation_.shape_of(operand.labels));
    for (const char label : Labels(operand.labels)) {
      const size_t repeats = std::ranges::count(operand.labels, label);
      if (repeats > 1) operand = diagonal(operand, label, repeats);
    }
    return operand;
  }

  /// With the repeated axes flattened, their diagonal is a slice with a step of 1 + n + n^2 + ...
  Operand diagonal(const Operand& operand, char label, size_t repeats) {
    const Labels others = those(operand.labels, [&](char c) { return c != label; });
    Shape flattened = equation_.shape_of(others);
    flattened.push_back(elements(Labels(repeats, label)));
    int64_t step = 0;
    for (size_t i = 0; i < repeats; ++i) step += elements(Labels(i, label));
    const ValueId flat =
        graph_.reshape(arrange(operand, others + Labels(repeats, label)), flattened);
    return {graph_.slice(flat, -1, 0, flattened.back(), step), others + label};
  }

  Operand sum_all_but(const Operand& operand, const Labels& kept) {
    Shape axes;
    for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
      if (!has(kept, operand.labels[axis])) axes.push_back(static_cast<int64_t>(axis));
    }
    if (axes.empty()) return operand;
    return {graph_.add("ReduceSum", {operand.value, graph_.integers(axes)}, {{"keepdims", 0}}),
            those(operand.labels, [&](char label) { return has(kept, label); })};
  }

  Operand contract(const Operand& a, const Operand& b, const Labels& kept) {
    const Labels shared = those(a.labels, [&](char c) { return has(b.labels, c); });
    const Labels batch = those(shared, [&](char c) { return has(kept, c); });
    const Labels summed = those(shared, [&](char c) { return !has(kept, c); });
    const Labels rows = those(a.labels, [&](char c) { return !has(shared, c); });
    const Labels columns = those(b.labels, [&](char c) { return !has(shared, c); });
    const auto matrices = [&](const Operand& operand, const Labels& down, const Labels& across) {
      Shape shape{elements(down), elements(across)};
      if (!batch.empty()) shape.insert(0, elements(batch));
      return graph_.reshape(arrange(operand, batch + down + across), shape);
    };
    const ValueId product = graph_.add(summed.empty() ? "Mul" : "MatMul",
                                       {matrices(a, rows, summed), matrices(b, summed, columns)});
    const Labels labels = batch + rows + columns;
    return {graph_.reshape(product, equation_.shape_of(labels)), labels};
  }

  Prepare& op_;
  const Equation equation_;
  Composite graph_;
};

Shape einsum_shape(const Infer& op) {
  const Equation equation(op);
  return equation.shape_of(equation.output);
}

Kernel einsum(Prepare& op) { return Lowering(op).finish(); }

constexpr OpRow kRows[] = {
    {"Einsum",
     {12, 28},
     widened<einsum, Widen::numbers>,
     {.shape = shaped<einsum_shape>, .role = Role::computes},
     "Reshape Transpose Slice ReduceSum Mul MatMul"},
};

}  // namespace

std::span<const OpRow> einsum_ops() { return selected<kRows>(); }

}  // namespace onnxrun
