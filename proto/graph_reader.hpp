#pragma once

#include "proto/tensor_codec.hpp"
#include "runtime/api/compiled_model.hpp"

namespace onnxrun {

/// Turns a model's graph into ours: names become ids, calls of local functions are expanded, and
/// what a body reads from outside becomes an input of its node. Fills in all but the metadata.
ParsedModel read_graph(const pb::ModelProto& model, TensorDecoder& tensors,
                       const LoadOptions& options);

}  // namespace onnxrun
