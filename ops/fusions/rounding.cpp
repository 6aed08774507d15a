#include "ops/fusions/rounding.hpp"

#include "ops/common/operator.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {

void allow_rounding(Graph& graph, const Registry& /*registry*/) {
  if (!graph.weights->may_round()) return;
  for (Node& node : graph.nodes) {
    if (lists(kRoundingOps, node.op)) node.attributes.set({"may_round", 1});
  }
}

}  // namespace onnxrun
