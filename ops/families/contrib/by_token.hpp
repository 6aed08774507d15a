#pragma once

#include "ops/common/shape_rules.hpp"

namespace onnxrun {

inline void infer_by_token(const Infer& op) {
  const Shape query = shape_or(op, 0, 3);
  if (query.size() >= 3) op.output(0, op.dtype(0), {query[0], query[1], kUnknown});
}

/// For an attention operator whose first input begins with [batch, tokens], as its result does.
inline constexpr Rules kByToken{.shape = infer_by_token, .any_rank = true};

}  // namespace onnxrun
