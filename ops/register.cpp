#include "ops/families/contrib/float_schemas.hpp"
#include "ops/families/contrib/quantized_schemas.hpp"
#include "ops/families/families.hpp"
#include "ops/families/legacy/schemas.hpp"
#include "runtime/api/compiled_model.hpp"

namespace onnxrun {

void register_operators(Registry& registry) {
#define ONNXRUN_FAMILY(name) registry.add(name());
#include "ops/families/families.def"
#undef ONNXRUN_FAMILY
  registry.add_schemas(legacy_schemas());
  registry.add_schemas(contrib_float_schemas());
  registry.add_schemas(contrib_quantized_schemas());
}

}  // namespace onnxrun
