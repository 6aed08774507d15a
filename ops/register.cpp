#include "ops/families/contrib/schemas.hpp"
#include "ops/families/families.hpp"
#include "ops/families/legacy/schemas.hpp"
#include "ops/kernels/simd/dot_instructions.hpp"
#include "runtime/api/compiled_model.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {

void register_operators(Registry& registry) {
#define ONNXRUN_FAMILY(name) registry.add(name());
#include "ops/families/families.def"
#undef ONNXRUN_FAMILY
  registry.add_schemas(legacy_schemas());
  registry.add_schemas(contrib_float_schemas());
  registry.add_schemas(contrib_quantized_schemas());
  registry.add_schemas(contrib_model_schemas());
}

std::string describe_cpu() {
  const DotInstructions& dot = dot_instructions();
  return fmt::format("{}, dot products {} {}", simd_target(), dot.widest, dot.avx_vnni);
}

}  // namespace onnxrun
