// Prints a smoothed level for each frame of the float32 samples on standard input.
// Usage: sox speech.wav -t f32 -c 1 - | streaming_audio examples/level_meter.onnx

#include <array>
#include <cstdio>
#include <onnxrun/onnxrun.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw onnxrun::Error("usage: streaming_audio MODEL < SAMPLES");

  onnxrun::SessionOptions options;
  options.threads = 1;
  options.state = {{.output = "next_state", .input = "state"}};
  onnxrun::Session session(onnxrun::Model::load(argv[1]), options);

  // Both tensors are views, so the loop neither copies nor allocates.
  std::array<float, 512> frame{};
  std::array<float, 1> level{};
  const std::array<onnxrun::Value, 1> inputs{onnxrun::Tensor::view(frame, {512})};
  std::array<onnxrun::Value, 2> outputs{onnxrun::Tensor::view(level, {1})};

  while (std::fread(frame.data(), sizeof frame, 1, stdin) == 1) {
    session.run(inputs, outputs);
    std::printf("%g\n", level[0]);
  }
} catch (const onnxrun::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
