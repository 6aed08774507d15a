#pragma once

#include <memory>
#include <vector>

#include "ops/families/attention/heads.hpp"

namespace onnxrun {

/// A key or value cache: a `past` input and a longer `present` output, both usually
/// [batch, heads, positions, depth].
///
/// Dense tensors cannot grow along an inner axis, so in general the past is copied. But when the
/// Session keeps the pair to itself (Prepare::feeds_back), each head gets spare room and new
/// positions are written in place. The tensor that then goes round has the right shape, and its
/// address names the storage; its elements are not where a dense tensor's would be.
/// A caller may also give one buffer as the past and a present that is no longer.
class Cache {
 public:
  /// The past may be left out. The present must be at least as long. Storage that the Session
  /// keeps is of the type `held`, by default that of the node's first input, as any other always
  /// is.
  Cache(Prepare& op, size_t past_input, size_t present_output, const Shape& present,
        size_t axis = 2, DType held = DType::undefined);

  /// Whether the past stays where it is, in the Session's storage or in the caller's one buffer.
  bool is_in_place(const Run& run) const;
  /// Makes the present, holding the past so far. Returns its storage, which may have more
  /// positions.
  Tensor extend(Run& run) const;

  /// Copies one batch entry of `source` into the storage, from `position` on.
  static void write(const Heads& source, const std::byte* elements, int64_t b, Tensor& storage,
                    int64_t position);

 private:
  using Storages = std::vector<std::weak_ptr<Tensor>>;

  size_t past_input_;
  size_t present_output_;
  Shape present_;
  size_t axis_;
  DType held_;
  /// Null unless the cache grows in place. The Session's tensors keep these alive, so a run that
  /// fails after moving to a larger one loses nothing.
  Storages* storages_ = nullptr;
};

/// Runs a node of 16-bit floats in float32. Its keys' past is the input `past` and their present
/// the output 1, and the values' follow each. Caches that grow in place are not cast for each
/// token: they keep their type in name, and their storage is float32.
Kernel run_widened_around_caches(Prepare& op, size_t past);

/// The positions in a cache input that holds heads like those of `fresh`; 0 if it is left out.
int64_t past_positions(const Prepare& op, size_t past_input, const Heads& fresh);

}  // namespace onnxrun
