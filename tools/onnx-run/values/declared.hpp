#pragma once

// Fitting values to what a model declares.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/model.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// Throws, with a suggestion, if there is no such input.
size_t index_of_input(std::span<const ValueInfo> inputs, std::string_view name);
/// The only input, or the only one without a default; otherwise null.
const ValueInfo* sole_input(std::span<const ValueInfo> inputs);
/// Throws that a value needs the name of one of these inputs.
[[noreturn]] void refuse_unnamed(std::span<const ValueInfo> inputs);
/// For example `input "x"`.
std::string input_label(const ValueInfo& input);

/// The declared type of a tensor's elements, or float32 where the model leaves it open.
DType element_type(const ValueType& type);
/// Likewise for an input. Throws unless it is a tensor of floats or integers.
DType number_type(const ValueInfo& input);
/// A tensor's axes, with the sizes that --shape and --dim give. Nothing if its rank is open.
std::optional<std::vector<Dimension>> requested_axes(const ValueInfo& input,
                                                     const InputOptions& options);
Value sequence_of(std::vector<Value> items, const ValueType& type);

/// Whether converted() takes tensors of this type.
bool is_convertible(DType from, DType to);
/// Rounds float64 to another float type, or converts integers. Throws if a value does not fit.
Tensor converted(const Tensor& tensor, DType dtype);
/// Converts a tensor to the input's type if need be, and says so. Throws if it cannot be made to
/// fit.
Value fitted(const Value& value, const ValueInfo& input);

}  // namespace onnxrun::cli
