#include "support.hpp"

#include <dlfcn.h>

#include <fstream>
#include <iostream>
#include <sstream>

namespace {

const OrtApiBase* base = nullptr;

CountingAllocator& counting(const OrtAllocator* allocator) {
  return *static_cast<CountingAllocator*>(const_cast<OrtAllocator*>(allocator));
}

}  // namespace

const OrtApiBase& api_base() { return *base; }

bool is_onnxrun() { return Ort::GetBuildInfoString().find("onnxrun ") != std::string::npos; }

OrtAllocator* allocator() { return Ort::AllocatorWithDefaultOptions(); }

OrtErrorCode code(OrtStatus* status) {
  return status == nullptr ? ORT_OK : Ort::Status(status).GetErrorCode();
}

Ort::Value floats(const Floats& elements) { return tensor(elements, {std::ssize(elements)}); }

Ort::Value strings(const Names& elements) {
  const int64_t count = std::ssize(elements);
  Ort::Value value = Ort::Value::CreateTensor(allocator(), &count, 1, kString);
  value.FillStringTensor(elements.data(), count);
  return value;
}

Ort::Value view(Floats& elements, const Dims& dims) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, elements.data(), elements.size(), dims.data(),
                                  dims.size());
}

Strings texts(const Ort::Value& value) {
  Strings all(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < all.size(); ++i) all[i] = value.GetStringTensorElement(i);
  return all;
}

Dims dims(const Ort::Value& value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }

std::vector<Ort::Value> run(Ort::Session& session, const Names& input_names,
                            const std::vector<Ort::Value>& inputs, const Names& output_names,
                            const Ort::RunOptions& options) {
  return session.Run(options, input_names.data(), inputs.data(), inputs.size(), output_names.data(),
                     output_names.size());
}

std::string read_file(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

CountingAllocator::CountingAllocator() : OrtAllocator{ORT_API_VERSION} {
  Alloc = [](OrtAllocator* self, size_t bytes) {
    ++counting(self).blocks;
    return std::malloc(bytes);
  };
  Free = [](OrtAllocator* self, void* block) {
    --counting(self).blocks;
    std::free(block);
  };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* { return counting(self).memory; };
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (library == nullptr) {
    std::cerr << (argc == 2 ? dlerror() : "usage: ort_abi_tests LIBRARY") << '\n';
    return 2;
  }
  base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  std::cout << "Testing " << (is_onnxrun() ? "onnxrun" : "ONNX Runtime") << std::endl;
  return RUN_ALL_TESTS();
}
