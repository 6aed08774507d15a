#pragma once

#include <span>
#include <vector>

#include "runtime/api/compiled_model.hpp"
#include "runtime/executor/frame.hpp"

namespace onnxrun {

/// The values that a Session carries from outputs of one run to inputs of the next.
class CarriedState {
 public:
  CarriedState(const CompiledModel& model, std::span<const StatePair> pairs,
               Environment& environment);

  /// The inputs of a run: those given, and the state for the others.
  std::span<const Value> complete(std::span<const Value> given);
  bool holds(size_t output) const { return !entries_.empty() && claims_[output] != nullptr; }
  /// Has the frame put an output where the state wants it. False if it is no part of the state.
  bool claim(Frame& frame, size_t output);
  /// Adopts the results of a run that has succeeded.
  void advance(const Frame& frame);
  void reset();

 private:
  struct Entry {
    size_t output;
    size_t input;
    /// The run reads one and writes the other.
    Value current;
    Value next;
  };

  bool is_kept_by_operator(const Entry& entry) const;
  Value initial_value(const Entry& entry, std::span<const Value> given) const;

  const CompiledModel& model_;
  const Environment& environment_;
  std::vector<Entry> entries_;
  /// By output; null for the caller's.
  std::vector<Entry*> claims_;
  std::vector<Value> inputs_;
};

}  // namespace onnxrun
