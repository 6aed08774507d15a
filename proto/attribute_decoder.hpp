#pragma once

#include "proto/tensor_codec.hpp"
#include "runtime/graph/attributes.hpp"

namespace onnxrun {

/// The attribute's type. Files from before IR version 2 show it only by the field that they fill.
pb::AttributeProto::AttributeType type_of(const pb::AttributeProto& attribute);

/// Decodes any attribute but a graph, and calls it `name`.
Attribute decode_attribute(const std::string& name, const pb::AttributeProto& attribute,
                           TensorDecoder& tensors);

}  // namespace onnxrun
