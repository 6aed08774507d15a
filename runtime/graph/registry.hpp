#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/graph/graph.hpp"
#include "runtime/graph/op_row.hpp"
#include "runtime/graph/schema.hpp"

namespace onnxrun {

/// An opset that binds a node to the newest version of its operator.
inline constexpr int kNewestOpset = Versions::kLimit - 1;

/// The domain of the nodes that passes make. A model may not use it.
inline constexpr std::string_view kOwnDomain = "onnxrun";

/// A Node::op from its parts. "ai.onnx" is another name for the default domain.
std::string qualified_name(std::string_view domain, std::string_view name);
/// The domain part of a Node::op.
std::string_view domain_of(std::string_view op);

/// The attributes that binding drops: tools' own notes, whose names start with "__", and any
/// unknown one if the schema has the attribute "*".
std::vector<std::string> ignored_attributes(const Attributes& attributes, const Schema& schema);

/// Who wrote a node. Those that passes and operators make always mean the built-in operators.
enum class Author : uint8_t { library, model };

/// Kernels and schemas by (domain, operator, since-version). Rows and tables must outlive it.
class Registry {
 public:
  void add(std::span<const OpRow> rows);
  /// Sets a program's own operators, which serve a model's nodes ahead of the built-in ones.
  void set_custom(std::span<const OpRow> rows) { custom_ = rows; }
  void add_schemas(std::string_view table);

  /// Whether there is such a built-in operator.
  bool has(std::string_view op) const { return rows_.contains(op); }
  std::vector<const OpRow*> rows() const;
  /// The newest opset of a domain that has schemas, otherwise 0.
  int newest_opset(std::string_view domain) const;
  /// An operator's schemas, oldest first.
  std::span<const Schema> schemas(std::string_view op) const;
  /// The operators that any node has been resolved to so far.
  std::vector<std::string> resolved() const;

  /// Finds the node's schema and kernel, and returns why there is none, or "" on success.
  std::string resolve(Node& node, Author author = Author::library) const;
  /// Resolves the node, checks its arity and attributes, and fills in the defaults.
  void bind(Node& node, Author author = Author::library) const;
  /// Whether a bound node runs a custom operator in place of a built-in one.
  bool is_overridden(const Node& node) const;

 private:
  std::unordered_multimap<std::string_view, const OpRow*> rows_;
  std::span<const OpRow> custom_;
  std::vector<std::string_view> tables_;
  // Schemas are parsed on first use, which may be in any Session's thread.
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<Schema>, std::less<>> parsed_;
};

}  // namespace onnxrun
