// Times runs of a model with small float inputs through our API, and through the C ABI of each
// library that follows it on the command line. Prints the least microseconds of each: first into
// outputs that exist, and then into new ones.

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "onnxrun/onnxrun.hpp"

namespace {

template <class Run>
void print_least_microseconds(const Run& run) {
  constexpr int kBatches = 200;
  constexpr int kRuns = 200;
  std::chrono::duration<double, std::micro> least = std::chrono::hours(1);
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRuns; ++i) run();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  std::printf("%f ", least.count() / kRuns);
}

onnxrun::Tensor zeros_for(const onnxrun::ValueInfo& input) {
  onnxrun::Shape shape;
  for (const onnxrun::Dimension& dim : input.type.shape.value()) shape.push_back(dim.size);
  return onnxrun::Tensor::zeros(onnxrun::DType::float32, shape);
}

std::vector<const char*> names_of(std::span<const onnxrun::ValueInfo> values) {
  std::vector<const char*> names;
  for (const onnxrun::ValueInfo& value : values) names.push_back(value.name.c_str());
  return names;
}

void time_ours(const onnxrun::Model& model) {
  onnxrun::Session session(model, {.threads = 1});
  std::vector<onnxrun::Value> inputs;
  for (const onnxrun::ValueInfo& input : model.inputs()) inputs.emplace_back(zeros_for(input));
  std::vector<onnxrun::Value> outputs(model.outputs().size());
  print_least_microseconds([&] { session.run(inputs, outputs); });
  print_least_microseconds([&] {
    for (onnxrun::Value& output : outputs) output = {};
    session.run(inputs, outputs);
  });
}

void time_abi(const char* library, const char* path, const onnxrun::Model& model) {
  void* handle = dlopen(library, RTLD_NOW);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  const auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"));
  Ort::InitApi(get_base()->GetApi(ORT_API_VERSION));
  const Ort::Env environment;
  Ort::SessionOptions one_thread;
  one_thread.SetIntraOpNumThreads(1);
  Ort::Session session(environment, path, one_thread);

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<onnxrun::Tensor> zeros;
  std::vector<Ort::Value> inputs;
  for (const onnxrun::ValueInfo& input : model.inputs()) {
    onnxrun::Tensor& tensor = zeros.emplace_back(zeros_for(input));
    inputs.push_back(Ort::Value::CreateTensor(memory, tensor.data<float>().data(), tensor.size(),
                                              tensor.shape().begin(), tensor.rank()));
  }
  const std::vector<const char*> input_names = names_of(model.inputs());
  const std::vector<const char*> output_names = names_of(model.outputs());
  std::vector<Ort::Value> outputs(output_names.size());
  const Ort::RunOptions options;
  const auto run = [&] {
    session.Run(options, input_names.data(), inputs.data(), inputs.size(), output_names.data(),
                outputs.data(), outputs.size());
  };
  print_least_microseconds(run);
  print_least_microseconds([&] {
    for (Ort::Value& output : outputs) output = Ort::Value(nullptr);
    run();
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: ort_abi_overhead MODEL LIBRARY...\n", stderr);
    return 2;
  }
  const auto model = onnxrun::Model::load(argv[1]);
  time_ours(model);
  for (const char* library : std::span(argv + 2, argv + argc)) time_abi(library, argv[1], model);
}
