// Usage: custom_operator examples/custom_scale.onnx

#include <iostream>
#include <onnxrun/onnxrun.hpp>

using onnxrun::Tensor;
using onnxrun::Value;

// y = x * factor, where `factor` is an attribute of the node.
onnxrun::Compute create_scale(const onnxrun::AttributeLookup& attribute) {
  const Tensor* given = attribute("factor");
  const float factor = given != nullptr ? given->data<float>()[0] : 1.0F;
  return [factor](std::span<const Value> inputs) -> std::vector<Value> {
    if (inputs.size() != 1) throw onnxrun::Error("takes one input");
    Tensor y = inputs[0].tensor().clone();
    for (float& element : y.data<float>()) element *= factor;
    return {y};
  };
}

int main(int argc, char** argv) try {
  if (argc != 2) throw onnxrun::Error("usage: custom_operator MODEL");

  onnxrun::LoadOptions options;
  options.custom_operators.push_back({"com.example", "Scale", 1, create_scale});
  onnxrun::Session session(onnxrun::Model::load(argv[1], options));

  auto outputs = session.run({{"x", Tensor::of<float>({1, 2, 3}, {3})}});
  for (float y : outputs["y"].data<float>()) std::cout << y << '\n';
} catch (const onnxrun::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
