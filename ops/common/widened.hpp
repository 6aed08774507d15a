#pragma once

// Running a node in other types than its own.

#include <type_traits>

#include "ops/kernels/program/conversion.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// Inserts a node between Casts, and returns its results. `operand` and `result` give the type for
/// each position, or undefined to leave it as it is.
std::vector<ValueId> insert_between_casts(Builder& graph, Node node,
                                          FunctionRef<DType(size_t)> operand,
                                          FunctionRef<DType(size_t)> result);

/// Adds one of our operators that compute in float32 alone. Its first input and those that are
/// floats are cast to that, and its result back to the first input's type.
ValueId add_in_float(Builder& graph, std::string_view op, std::vector<ValueId> inputs,
                     Attributes attributes);

enum class Widen : uint8_t {
  /// float16, bfloat16 and narrower floats become float32.
  floats,
  /// Also, booleans and integers of under 64 bits become int64, and wrap on the way back.
  numbers,
};

/// A kernel that runs the node on widened inputs, and narrows each output that shares a type
/// variable with one of them. Empty if no input is narrow.
Kernel widen(Prepare& op, Widen which);

/// Wraps a `prepare` or an `eval` so that it meets wide types only.
template <auto kFunction, Widen kWhich = Widen::floats>
Kernel widened(Prepare& op) {
  if (Kernel kernel = widen(op, kWhich)) return kernel;
  if constexpr (std::is_invocable_v<decltype(kFunction), Prepare&>) {
    return kFunction(op);
  } else {
    return kFunction;
  }
}

/// A kernel that runs the node with every floating-point input cast to `compute`, and casts its
/// outputs to `outputs`. For the mixes of types that `widened` cannot infer.
Kernel run_converted(Prepare& op, DType compute, std::initializer_list<DType> outputs);

/// A kernel that runs the node with its first input and output alone in another type.
Kernel computed_in(Prepare& op, DType compute);

/// Elements [first, first + count) of an input: where they are if it is of type T, otherwise
/// converted into `room`.
template <class T>
const T* input_as(const Run& run, size_t input, size_t first, size_t count, T* room) {
  const DType dtype = run.dtype(input);
  if (dtype == kDTypeOf<T>) return run.in<T>(input) + first;
  cast_elements(dtype, run.in(input) + first * size_of(dtype), kDTypeOf<T>, room, count);
  return room;
}

}  // namespace onnxrun
