// Any bytes as a model: outline it, load it, and run it on generated inputs.

#include "formats/dot.hpp"
#include "limited.hpp"
#include "values/generate.hpp"

namespace onnxrun::fuzz {
namespace {

void load_and_run(std::span<const std::byte> bytes) {
  cli::to_dot(ModelOutline::read(bytes, limited_load(false)));
  const Model model = Model::load(bytes, limited_load(true));
  std::vector<Value> inputs(model.inputs().size());
  cli::Generator generator(model.inputs(), inputs, {.run = {.max_memory = kMemoryLimit}});
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!model.inputs()[i].has_default) inputs[i] = generator.generate(model.inputs()[i]);
  }
  Session session(model, limited_session());
  std::vector<Value> outputs(model.outputs().size());
  // The second run may follow a failed one.
  allowing_errors([&] { session.run(inputs, outputs); });
  session.run(inputs, outputs);
}

}  // namespace
}  // namespace onnxrun::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxrun::fuzz;
  allowing_errors([&] { load_and_run(std::as_bytes(std::span(data, size))); });
  return 0;
}
