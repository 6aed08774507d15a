// A program on ONNX Runtime's own C++ API. It streams float32 sound at 16 kHz from standard input
// through Silero VAD, and prints the library's build and each window's probability of speech.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdio>
#include <vector>

int main(int, char** argv) {
  const Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, argv[1], options);
  std::puts(Ort::GetBuildInfoString().c_str());

  std::vector<float> window(576);
  std::vector<float> zeros(2 * 128);
  int64_t rate = 16000;
  const std::array<int64_t, 2> window_shape{1, 576};
  const std::array<int64_t, 3> state_shape{2, 1, 128};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::array inputs{
      Ort::Value::CreateTensor(cpu, window.data(), window.size(), window_shape.data(), 2),
      Ort::Value::CreateTensor(cpu, zeros.data(), zeros.size(), state_shape.data(), 3),
      Ort::Value::CreateTensor(cpu, &rate, 1, nullptr, 0)};
  const std::array input_names{"input", "state", "sr"};
  const std::array output_names{"output", "stateN"};

  while (std::fread(window.data(), sizeof(float), window.size(), stdin) == window.size()) {
    std::vector<Ort::Value> outputs =
        session.Run({}, input_names.data(), inputs.data(), 3, output_names.data(), 2);
    std::printf("%.7f\n", outputs[0].At<float>({0, 0}));
    inputs[1] = std::move(outputs[1]);
  }
}
