#pragma once

// The shapes that a body of Loop or Scan gives, found without running it.

#include <optional>
#include <span>
#include <vector>

#include "ops/families/control/iteration.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// The shapes of a body's own inputs; nothing where the rank is not known.
using BodyInputs = std::vector<std::optional<Shape>>;

/// Where the values that each trip hands to the next lie among a body's inputs and outputs. They
/// are also the node's first outputs.
struct Carrying {
  size_t first_input;
  size_t first_output;
  size_t count;
};

/// Infers the attribute "body" from the inputs of its first trip, with what holds on every trip,
/// and states the carried outputs. Returns null if the body does not fit the node.
const Graph* infer_trips(const Infer& op, BodyInputs inputs, Carrying carried);

/// The shape of `trips` items that are a body's output, stacked along `axis`.
void state_stacked(const Infer& op, size_t output, const Shape* item, int64_t trips, int64_t axis);

/// For a node that makes no trip: tells each stack, from the body's output `first` on, what the
/// body would give for these inputs of its own. Those without elements stand for their shapes.
void expect_items(std::span<Stack> stacks, const Graph& body, size_t first,
                  std::span<const Value> inputs, const Run& run);

}  // namespace onnxrun
