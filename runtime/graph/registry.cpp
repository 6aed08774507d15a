#include "runtime/graph/registry.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"

namespace onnxrun {
namespace {

std::string_view kind_name(Attribute::Kind kind) {
  switch (kind) {
    case Attribute::Kind::integer: return "an integer";
    case Attribute::Kind::real: return "a float";
    case Attribute::Kind::text: return "a string";
    case Attribute::Kind::integers: return "a list of integers";
    case Attribute::Kind::reals: return "a list of floats";
    case Attribute::Kind::texts: return "a list of strings";
    case Attribute::Kind::tensor: return "a tensor";
    case Attribute::Kind::graph: return "a graph";
    case Attribute::Kind::type: return "a type";
    default: return "of another type";
  }
}

void check_arity(const char* what, std::span<const ValueId> values,
                 std::span<const Parameter> parameters, size_t fewest) {
  const auto count = parameters.empty() ? Parameter::Count::one : parameters.back().count;
  const bool variadic = count != Parameter::Count::one && count != Parameter::Count::optional;
  require(values.size() >= fewest, "needs at least {} {}s, but has {}", fewest, what,
          values.size());
  require(variadic || values.size() <= parameters.size(), "takes at most {} {}s, but has {}",
          parameters.size(), what, values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Parameter::Count allowed = parameters[std::min(i, parameters.size() - 1)].count;
    // A node may ignore any of its results.
    const bool may_be_absent = allowed == Parameter::Count::optional || *what == 'o';
    require(values[i] != kNoValue || may_be_absent, "{} {} is required, but left out", what, i);
  }
}

void check_attributes(Attributes& attributes, const Schema& schema) {
  for (const std::string& name : ignored_attributes(attributes, schema)) attributes.erase(name);
  for (const Attribute& given : attributes) {
    const Attribute* declared = schema.attributes.find(given.name);
    require(declared != nullptr, "has no attribute \"{}\" in this version", given.name);
    require(declared->kind == given.kind, "attribute \"{}\" must be {}, but is {}", given.name,
            kind_name(declared->kind), kind_name(given.kind));
  }
  for (const std::string_view name : schema.required_attributes) {
    require(attributes.has(name), "attribute \"{}\" is missing", name);
  }
  for (const Attribute& declared : schema.attributes) {
    if (declared.value.dtype() != DType::undefined && !attributes.has(declared.name)) {
      attributes.set(declared);
    }
  }
}

// Calls `visit` on each line that starts with `prefix`.
template <class Visit>
void for_lines(std::span<const std::string_view> tables, std::string_view prefix, Visit visit) {
  for (std::string_view table : tables) {
    while (!table.empty()) {
      const std::string_view line = table.substr(0, table.find('\n'));
      if (!line.empty() && line.starts_with(prefix)) visit(line);
      table.remove_prefix(std::min(line.size() + 1, table.size()));
    }
  }
}

int newest_version(const OpRow& row, int limit) {
  int version = std::min(limit, kNewestOpset);
  while (version > 0 && !row.versions.contains(version)) --version;
  return version;
}

}  // namespace

std::string qualified_name(std::string_view domain, std::string_view name) {
  if (domain.empty() || domain == "ai.onnx") return std::string(name);
  return std::string(domain).append(":").append(name);
}

std::string_view domain_of(std::string_view op) {
  const size_t colon = op.rfind(':');
  return colon == std::string_view::npos ? "" : op.substr(0, colon);
}

std::vector<std::string> ignored_attributes(const Attributes& attributes, const Schema& schema) {
  std::vector<std::string> names;
  for (const Attribute& given : attributes) {
    const bool is_free = given.name.starts_with("__") || schema.attributes.has("*");
    if (is_free && !schema.attributes.has(given.name)) names.push_back(given.name);
  }
  return names;
}

void Registry::add(std::span<const OpRow> rows) {
  for (const OpRow& row : rows) rows_.emplace(row.name, &row);
}

void Registry::add_schemas(std::string_view table) { tables_.push_back(table); }

std::vector<const OpRow*> Registry::rows() const {
  std::vector<const OpRow*> rows;
  rows.reserve(rows_.size() + custom_.size());
  for (const auto& entry : rows_) rows.push_back(entry.second);
  for (const OpRow& row : custom_) rows.push_back(&row);
  return rows;
}

int Registry::newest_opset(std::string_view domain) const {
  int newest = 0;
  for_lines(tables_, domain, [&](std::string_view line) {
    const size_t space = line.find(' ');
    int version = 0;
    std::from_chars(line.data() + space + 1, line.data() + line.size(), version);
    if (version > newest && domain_of(line.substr(0, space)) == domain) newest = version;
  });
  return newest;
}

std::span<const Schema> Registry::schemas(std::string_view op) const {
  const ForkGuard no_fork;
  const std::lock_guard lock(mutex_);
  auto found = parsed_.find(op);
  if (found == parsed_.end()) {
    found = parsed_.emplace(op, std::vector<Schema>()).first;
    for_lines(tables_, std::string(op) + ' ',
              [&](std::string_view line) { found->second.push_back(parse_schema(line)); });
    // The version of an operator from before ONNX took it in comes from a later table.
    std::vector<Schema>& list = found->second;
    if (list.size() > 1 && list.back().version < list[0].version) {
      std::rotate(list.begin(), list.end() - 1, list.end());
    }
  }
  return found->second;
}

std::vector<std::string> Registry::resolved() const {
  const ForkGuard no_fork;
  const std::lock_guard lock(mutex_);
  std::vector<std::string> ops;
  for (const auto& entry : parsed_) {
    const auto is_it = [&](const OpRow& row) { return row.name == entry.first; };
    if (has(entry.first) || std::ranges::any_of(custom_, is_it)) ops.push_back(entry.first);
  }
  return ops;
}

std::string Registry::resolve(Node& node, Author author) const {
  const std::span<const Schema> known = schemas(node.op);
  node.schema = nullptr;
  node.row = nullptr;
  node.version = 0;
  for (const Schema& schema : known) {
    // Deprecating an operator does not change its meaning, so the version before stays in force.
    const bool replaces = node.schema == nullptr || !schema.deprecated;
    if (schema.version <= node.opset && replaces) node.schema = &schema;
  }
  if (node.schema == nullptr && !known.empty()) {
    return "exists from opset " + std::to_string(known[0].version) + " on";
  }

  bool is_custom = false;
  for (const OpRow& row : author == Author::model ? custom_ : std::span<const OpRow>()) {
    if (row.name != node.op) continue;
    is_custom = true;
    if (const int version = newest_version(row, node.opset); version > node.version) {
      node.version = version;
      node.row = &row;
    }
  }
  if (node.row != nullptr) return "";
  const auto [first, last] = rows_.equal_range(node.op);
  for (auto entry = first; entry != last; ++entry) {
    const OpRow& row = *entry->second;
    const int version = newest_version(row, node.opset);
    if (node.schema != nullptr ? version == node.schema->version : version > node.version) {
      node.version = version;
      node.row = &row;
    }
  }
  if (node.row != nullptr) return "";
  if (is_custom) return "is registered for later opsets only";
  return known.empty() ? "is an unknown operator" : "is not in this build";
}

bool Registry::is_overridden(const Node& node) const {
  return std::ranges::any_of(custom_, [&](const OpRow& row) { return &row == node.row; }) &&
         has(node.op);
}

void Registry::bind(Node& node, Author author) const {
  const std::string problem = resolve(node, author);
  require(problem.empty(), "{} {}", node.op, problem);
  if (node.schema == nullptr) return;
  const Schema& schema = *node.schema;
  const auto listed = std::span(node.inputs).first(node.inputs.size() - node.captures);
  check_arity("input", listed, schema.inputs, schema.min_inputs);
  check_arity("output", node.outputs, schema.outputs, schema.min_outputs);
  check_attributes(node.attributes, schema);
}

}  // namespace onnxrun
