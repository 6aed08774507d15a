// Usage: run_model examples/neg.onnx

#include <array>
#include <iostream>
#include <onnxrun/onnxrun.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw onnxrun::Error("usage: run_model MODEL");

  auto model = onnxrun::Model::load(argv[1]);
  onnxrun::Session session(model);

  std::array<float, 6> x{-4, 2, 1, -3, 5, 8};
  auto outputs = session.run({{"x", onnxrun::Tensor::view(x, {2, 3})}});
  for (float y : outputs["y"].data<float>()) std::cout << y << '\n';
} catch (const onnxrun::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
