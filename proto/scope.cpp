#include "proto/scope.hpp"

#include <bit>
#include <utility>

#include "runtime/base/fail.hpp"

namespace onnxrun {

ValueId Scope::define(std::string_view name) {
  const ValueId value = graph.add_value(std::string(prefix).append(name));
  define(name, value);
  return value;
}

size_t Scope::position_of(std::string_view name, uint32_t hash) const {
  for (size_t position = hash;; ++position) {
    const Entry& entry = entries_[position &= entries_.size() - 1];
    if (entry.name.data() == nullptr || (entry.hash == hash && entry.name == name)) return position;
  }
}

void Scope::reserve(size_t names) {
  const size_t room = names + names / 3 + 1;
  if (room <= entries_.size()) return;
  for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(std::bit_ceil(room)))) {
    if (entry.name.data() != nullptr) entries_[position_of(entry.name, entry.hash)] = entry;
  }
}

void Scope::define(std::string_view name, ValueId value) {
  reserve(++count_);
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>()(name));
  Entry& entry = entries_[position_of(name, hash)];
  require(entry.name.data() == nullptr, "the value \"{}\" is defined twice", name);
  entry = {name, hash, value};
}

const ValueId* Scope::find(std::string_view name) const {
  const Entry& entry = entries_[position_of(name, std::hash<std::string_view>()(name))];
  return entry.name.data() == nullptr ? nullptr : &entry.value;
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
