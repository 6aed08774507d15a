#pragma once

#include "ops/kernels/attention/attention.hpp"

namespace onnxrun {

/// Makes NaN of the results that a key outside their window would spoil, were it hidden by adding
/// minus infinity to its score: all of a query's if that score is NaN or infinity, and one element
/// for each of its value's that is not finite. For the queries that read one head of keys.
template <class T>
void spread_hidden_keys(const AttentionPlan& plan, const AttentionData<T>& data, KeySpan span,
                        int64_t b, int64_t key_head);

}  // namespace onnxrun
