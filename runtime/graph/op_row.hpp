#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>

#include "runtime/graph/rules.hpp"

namespace onnxrun {

class Prepare;
class Run;

/// A node's work, bound to its input types and shapes. It holds no tensor pointers.
using Kernel = std::function<void(Run&)>;

/// A set of since-versions.
class Versions {
 public:
  constexpr Versions() = default;
  constexpr Versions(std::initializer_list<int> versions) {
    for (const int version : versions) bits_ |= uint64_t{1} << version;
  }
  constexpr bool contains(int version) const { return ((bits_ >> version) & 1) != 0; }
  static constexpr int kLimit = 64;

 private:
  uint64_t bits_ = 0;
};

/// How an operator computes: by a `prepare`, or by a plain `eval` that allocates its outputs.
struct Implementation {
  constexpr Implementation() = default;
  // NOLINTBEGIN(google-explicit-constructor): a table row names just the function
  constexpr Implementation(Kernel (*prepare)(Prepare&), const void* detail = nullptr,
                           Rules rules = {})
      : prepare(prepare), detail(detail), rules(rules) {}
  constexpr Implementation(void (*eval)(Run&)) : eval(eval) {}
  // NOLINTEND(google-explicit-constructor)

  /// The same in another role, as in unary<Floor>.as(Role::other).
  constexpr Implementation as(Role role) const {
    Implementation changed = *this;
    changed.rules.role = role;
    return changed;
  }

  Kernel (*prepare)(Prepare&) = nullptr;
  void (*eval)(Run&) = nullptr;
  /// For a `prepare` that serves many operators: what tells this one apart.
  const void* detail = nullptr;
  Rules rules;
};

/// What the executor and the passes may assume about an operator's outputs.
enum class Purity : uint8_t {
  /// They follow from the inputs.
  pure,
  /// They follow from the inputs' shapes alone.
  shape_only,
  /// They may differ on every run, so the node is never folded, merged or cached.
  impure,
};

/// An entry of the registry.
struct OpRow {
  constexpr OpRow() = default;
  constexpr OpRow(std::string_view name, Versions versions, Implementation implementation,
                  Purity purity = Purity::pure, std::string_view needs = {})
      : name(name),
        versions(versions),
        implementation(implementation),
        purity(purity),
        needs(needs) {}
  constexpr OpRow(std::string_view name, Versions versions, Implementation implementation,
                  Rules rules, std::string_view needs = {}, Purity purity = Purity::pure)
      : OpRow(name, versions, implementation, purity, needs) {
    this->implementation.rules = rules;
  }

  const Rules& rules() const { return implementation.rules; }

  /// As in Node::op.
  std::string_view name;
  Versions versions;
  Implementation implementation;
  Purity purity = Purity::pure;
  /// The operators that its Composite uses, separated by spaces, for selective builds.
  std::string_view needs;
};

}  // namespace onnxrun
