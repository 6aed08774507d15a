#include "ops/kernels/attention/hidden_keys.hpp"

#include <cmath>
#include <limits>

#include "runtime/base/interruption.hpp"

namespace onnxrun {

template <class T>
void spread_hidden_keys(const AttentionPlan& plan, const AttentionData<T>& data, KeySpan span,
                        int64_t b, int64_t key_head) {
  const auto is_finite = [](const T* row, int64_t count, int64_t stride) {
    while (count > 0 && std::isfinite(row[(count - 1) * stride])) --count;
    return count == 0;
  };
  const int64_t group = plan.heads / plan.key_heads;
  for (int64_t key = 0; key < span.count; ++key) {
    const T* k = data.k + plan.k.at(b, key_head, key);
    const T* v = data.v + plan.v.at(b, key_head, key);
    if (is_finite(k, plan.depth, plan.k.element) && is_finite(v, plan.value_depth, plan.v.element))
      continue;
    check_interruption();
    for (int64_t row = 0; row < group * plan.queries; ++row) {
      const int64_t head = key_head * group + row / plan.queries;
      const int64_t query = row % plan.queries;
      const int64_t first = plan.first_key(span, query);
      const int64_t last = plan.last_key(span, query);
      if (key >= first && key < last) continue;
      const T* q = data.q + plan.q.at(b, head, query);
      double score = 0;
      for (int64_t i = 0; i < plan.depth; ++i)
        score += q[i * plan.q.element] * k[i * plan.k.element];
      score = plan.softcap > 0 ? std::tanh(score * plan.scale) : score * plan.scale;
      // A query that sees no key at all gives each a weight of zero, whatever its score.
      const bool spoils_all = first < last && !(score < std::numeric_limits<double>::infinity());
      T* y = data.y + plan.y.at(b, head, query);
      for (int64_t i = 0; i < plan.value_depth; ++i) {
        if (spoils_all || !std::isfinite(v[i * plan.v.element]))
          y[i * plan.y.element] = std::numeric_limits<T>::quiet_NaN();
      }
    }
  }
}

template void spread_hidden_keys(const AttentionPlan&, const AttentionData<float>&, KeySpan,
                                 int64_t, int64_t);
template void spread_hidden_keys(const AttentionPlan&, const AttentionData<double>&, KeySpan,
                                 int64_t, int64_t);

}  // namespace onnxrun
