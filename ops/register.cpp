#include "ops/families.hpp"
#include "ops/kernels/targets.hpp"
#include "runtime/api/compiled_model.hpp"

namespace onnxrun {

void register_operators(Registry& registry) {
  choose_simd_target();
#define ONNXRUN_FAMILY(name) registry.add(name());
#include "ops/families.def"
#undef ONNXRUN_FAMILY
}

}  // namespace onnxrun
