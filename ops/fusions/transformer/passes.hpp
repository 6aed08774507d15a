#pragma once

// The passes that find the parts of a transformer. They come before those that fuse moves,
// matrix products or elementwise chains, which would hide their patterns.

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Keeps one copy of a table that is both the embedding and, transposed, the last layer's weights.
/// It comes before constant folding, which would make the second.
void share_tied_embeddings(Graph& graph, const Registry& registry);
/// Looks rows up where a table is multiplied by one-hot vectors, as JAX spells an embedding.
void recognize_embeddings(Graph& graph, const Registry& registry);
/// Makes one node of GELU, in its exact and its tanh form, and of SiLU.
void recognize_activations(Graph& graph, const Registry& registry);
/// Makes one node of layer and RMS normalisation.
void recognize_normalizations(Graph& graph, const Registry& registry);
/// Makes one node of scaled dot-product attention, and lets its key-value cache grow in place.
void recognize_attention(Graph& graph, const Registry& registry);

}  // namespace onnxrun
