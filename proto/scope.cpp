#include "proto/scope.hpp"

#include "runtime/base/fail.hpp"

namespace onnxrun {

ValueId Scope::define(std::string_view name) {
  const ValueId value = graph.add_value(std::string(prefix).append(name));
  define(name, value);
  return value;
}

void Scope::define(std::string_view name, ValueId value) {
  require(names_.emplace(name, value).second, "the value \"{}\" is defined twice", name);
}

const ValueId* Scope::find(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &found->second;
}

ValueId Scope::resolve(std::string_view name) {
  if (name.empty()) return kNoValue;
  if (const ValueId* own = find(name)) return *own;
  require(outer_ != nullptr,
          "the value \"{}\" is undefined: it is no input or initializer, and no node produces it",
          name);
  const ValueId outside = outer_->resolve(name);
  if (outside == kNoValue) return kNoValue;
  const ValueDef& original = outer_->graph.values[outside];
  const bool is_constant = original.constant && outside >= outer_->first_constant;
  if (!is_constant && captured.contains(outside)) return captured[outside];
  const ValueId value = define(name);
  if (is_constant) {
    graph.values[value] = original;
  } else {
    captured[outside] = value;
  }
  return value;
}

}  // namespace onnxrun
