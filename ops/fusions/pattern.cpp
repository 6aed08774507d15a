#include "ops/fusions/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "ops/fusions/operands.hpp"

namespace onnxrun::pattern {

struct Pattern::Term {
  enum class Kind : uint8_t { any, any_number, exact, near, node, product, either };

  bool is_number() const { return kind >= Kind::any_number && kind <= Kind::near; }

  Kind kind;
  /// A product's first is its coefficient.
  std::vector<Pattern> parts = {};
  double number = 0;
  std::string_view op = {};
  Test test = nullptr;
};

using Kind = Pattern::Term::Kind;

namespace {

// Keeps the work at each node bounded, so that a pass stays linear. No formula has more.
constexpr size_t kMostProductNodes = 6;

void multiply_into(std::vector<Pattern>& parts, const Pattern& factor) {
  if (factor->kind == Kind::product) {
    for (const Pattern& part : factor->parts) multiply_into(parts, part);
  } else if (!factor->is_number()) {
    parts.push_back(factor);
  } else if (factor->kind == Kind::any_number) {
    parts[0] = factor;
  } else if (parts[0]->kind != Kind::any_number) {
    parts[0] =
        Pattern({std::max(parts[0]->kind, factor->kind), {}, parts[0]->number * factor->number});
  }
}

}  // namespace

Pattern::Pattern(Term term) : term_(std::make_shared<Term>(std::move(term))) {}
Pattern::Pattern(double number) : Pattern({Kind::exact, {}, number}) {}

Pattern any(Test test) { return Pattern({.kind = Kind::any, .test = test}); }
Pattern number() { return Pattern(Pattern::Term{Kind::any_number}); }
Pattern near(double number) { return Pattern({Kind::near, {}, number}); }

Pattern op(std::string_view name, std::vector<Pattern> inputs, Test test) {
  return Pattern({.kind = Kind::node, .parts = std::move(inputs), .op = name, .test = test});
}

Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
Pattern operator|(const Pattern& a, const Pattern& b) { return Pattern({Kind::either, {a, b}}); }

Pattern operator*(const Pattern& a, const Pattern& b) {
  std::vector<Pattern> parts{1.0};
  multiply_into(parts, a);
  multiply_into(parts, b);
  return Pattern({Kind::product, std::move(parts)});
}

Pattern operator/(const Pattern& a, const Pattern& b) {
  if (b->kind != Kind::exact && b->kind != Kind::near) return op("Div", {a, b});
  return a * Pattern({b->kind, {}, 1 / b->number});
}

bool Match::at(ValueId result, const Pattern& formula, FunctionRef<bool()> accept) {
  result_ = result;
  return result != kNoValue &&
         match(formula, result, [&] { return is_self_contained() && (!accept || accept()); });
}

bool Match::after(ValueId value, const Pattern& operand, const Pattern& formula) {
  const Node* reader = editor_.only_reader(value);
  bindings_.push_back({operand.operator->(), value});
  return reader != nullptr && editor_.readers(value).size() == 1 && at(reader->output(0), formula);
}

const Match::Binding* Match::find(const Pattern& part) const {
  const auto found = std::ranges::find(bindings_, part.operator->(), &Binding::term);
  return found == bindings_.end() ? nullptr : &*found;
}

ValueId Match::operator[](const Pattern& part) const {
  const Binding* binding = find(part);
  return binding != nullptr ? binding->value : kNoValue;
}

double Match::number(const Pattern& part) const { return find(part)->number; }

// Each step calls `rest` for what is left of the formula, and takes itself back if that fails.
bool Match::match(const Pattern& part, ValueId value, Rest rest) {
  if (const Binding* earlier = find(part)) return earlier->value == value && rest();
  if (value == kNoValue) return false;
  const auto [bindings, nodes, rank] = std::tuple(bindings_.size(), nodes_.size(), rank_);
  bindings_.push_back({part.operator->(), value});
  if (match_term(part, value, rest)) return true;
  bindings_.resize(bindings);
  nodes_.resize(nodes);
  rank_ = rank;
  return false;
}

bool Match::match_term(const Pattern& part, ValueId value, Rest rest) {
  const auto passes = [&] { return part->test == nullptr || part->test(editor_, value); };
  if (part->is_number()) {
    const std::optional<double> found = take_number(value);
    bindings_.back().number = found.value_or(0);
    return found && is_close(*found, part) && rest();
  }
  if (part->kind == Kind::any) return passes() && rest();
  if (part->kind == Kind::product) return match_product(part, value, rest);
  if (part->kind == Kind::either) {
    return match(part->parts[0], value, rest) || match(part->parts[1], value, rest);
  }
  const Node* node = editor_.producer(value, part->op) ? take_producer(value) : nullptr;
  if (node == nullptr || node->inputs.size() < part->parts.size() || !passes()) return false;
  if (match_each(part->parts, node->inputs, rest)) return true;
  const bool commutes = node->op == "Add" || node->op == "Mul" || node->op == "Equal";
  return commutes && match_each(part->parts, std::array{node->inputs[1], node->inputs[0]}, rest);
}

bool Match::match_each(std::span<const Pattern> parts, std::span<const ValueId> values, Rest rest) {
  if (parts.empty()) return rest();
  return match(parts[0], values[0],
               [&] { return match_each(parts.subspan(1), values.subspan(1), rest); });
}

bool Match::match_product(const Pattern& part, ValueId value, Rest rest) {
  const Pattern& coefficient = part->parts[0];
  const auto factors = std::span(part->parts).subspan(1);
  Product product;
  const bool is_operand =
      std::ranges::any_of(factors, [&](const Pattern& each) { return (*this)[each] == value; });
  if (is_operand || !add_factors(value, product, nodes_.size() + kMostProductNodes)) {
    product.factors.push_back(value);
  }
  if (product.factors.size() != factors.size() || !is_close(product.coefficient, coefficient)) {
    return false;
  }
  bindings_.push_back({coefficient.operator->(), value, product.coefficient});
  std::ranges::sort(product.factors);
  do {
    if (match_each(factors, product.factors, rest)) return true;
  } while (std::ranges::next_permutation(product.factors).found);
  return false;
}

// Returns false if `value` is no product, quotient by a number, square or cube.
bool Match::add_factors(ValueId value, Product& product, size_t most_nodes) {
  const Node* node = editor_.producer(value);
  if (node == nullptr || nodes_.size() >= most_nodes) return false;
  const bool is_product = node->op == "Mul";
  if (!is_product && node->op != "Div" && node->op != "Pow") return false;
  const double by = is_product ? 1 : constant_scalar(editor_, node->inputs[1]).value_or(0);
  const bool fits = node->op == "Pow" ? by == 2 || by == 3 : by != 0;
  if (!fits || take_producer(value) == nullptr) return false;
  if (!is_product) take_number(node->inputs[1]);
  if (node->op == "Pow") {
    product.factors.insert(product.factors.end(), static_cast<size_t>(by), node->inputs[0]);
    return true;
  }
  product.coefficient /= by;
  for (const ValueId input : std::span(node->inputs).first(is_product ? 2 : 1)) {
    // What is needed elsewhere, or is squared, is a factor however it was made.
    const bool is_factor = editor_.readers(input).size() > 1 || editor_.is_output(input) ||
                           std::ranges::count(bindings_, input, &Binding::value) > 0;
    if (const std::optional<double> number = take_number(input)) {
      product.coefficient *= *number;
    } else if (is_factor || !add_factors(input, product, most_nodes)) {
      product.factors.push_back(input);
    }
  }
  return true;
}

const Node* Match::take_producer(ValueId value) {
  const Node* node = editor_.producer(value);
  if (node->outputs[0] != value || node->attributes.integer_or("broadcast", 0) != 0) return nullptr;
  return nodes_.emplace_back(node);
}

std::optional<double> Match::take_number(ValueId value) {
  const std::optional<double> number = constant_scalar(editor_, value);
  if (number) rank_ = std::max(rank_, editor_.shape(value)->size());
  return number;
}

bool Match::is_close(double found, const Pattern& wanted) const {
  if (wanted->kind != Kind::near)
    return wanted->kind == Kind::any_number || found == wanted->number;
  // Exporters write some constants with six digits. float64 is taken at its word.
  const DType dtype = editor_.dtype(result_);
  const double tolerance = dtype == DType::float64 ? 1e-15 : dtype == DType::float32 ? 2e-6 : 1e-3;
  return std::abs(found - wanted->number) <= tolerance * std::abs(wanted->number);
}

bool Match::is_self_contained() const {
  const auto is_inside = [&](const Node* node) { return std::ranges::count(nodes_, node) > 0; };
  size_t operand_rank = 0;
  for (const Binding& binding : bindings_) {
    if (binding.term->kind != Kind::any) continue;
    if (is_inside(editor_.producer(binding.value))) return false;
    const Shape* shape = editor_.shape(binding.value);
    if (shape != nullptr) operand_rank = std::max(operand_rank, shape->size());
  }
  const auto stays_inside = [&](ValueId value) {
    return value == result_ || value == kNoValue ||
           (!editor_.is_output(value) && std::ranges::all_of(editor_.readers(value), is_inside));
  };
  return rank_ <= operand_rank && std::ranges::all_of(nodes_, [&](const Node* node) {
           return std::ranges::all_of(node->outputs, stays_inside);
         });
}

}  // namespace onnxrun::pattern
