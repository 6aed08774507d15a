#pragma once

// Every test here is run on our library and on ONNX Runtime's, and expects the same of both.

#define ORT_API_MANUAL_INIT
#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <string>
#include <vector>

using Dims = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using Names = std::vector<const char*>;

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr auto kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr auto kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
constexpr auto kInt4 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4;

const OrtApiBase& api_base();
inline const OrtApi& api() { return Ort::GetApi(); }
/// For the few places in which ours is to do more than ONNX Runtime's, or less.
bool is_onnxrun();

OrtAllocator* allocator();
/// Releases the status.
OrtErrorCode code(OrtStatus* status);

/// The code with which a statement of the C++ API fails.
#define CODE_OF(...)                        \
  [&] {                                     \
    try {                                   \
      __VA_ARGS__;                          \
      return ORT_OK;                        \
    } catch (const Ort::Exception& error) { \
      return error.GetOrtErrorCode();       \
    }                                       \
  }()

template <class T>
Ort::Value tensor(const std::vector<T>& elements, const Dims& dims) {
  Ort::Value value = Ort::Value::CreateTensor<T>(allocator(), dims.data(), dims.size());
  std::copy(elements.begin(), elements.end(), value.GetTensorMutableData<T>());
  return value;
}
Ort::Value floats(const Floats& elements);
Ort::Value strings(const Names& elements);
/// On the caller's memory.
Ort::Value view(Floats& elements, const Dims& dims);

template <class T = float>
std::vector<T> elements(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}
Strings texts(const Ort::Value& value);
Dims dims(const Ort::Value& value);

/// Values can only be moved, so braces cannot list them.
template <class... Values>
std::vector<Ort::Value> list(Values... values) {
  std::vector<Ort::Value> all;
  (all.push_back(std::move(values)), ...);
  return all;
}

std::vector<Ort::Value> run(Ort::Session& session, const Names& input_names,
                            const std::vector<Ort::Value>& inputs, const Names& output_names,
                            const Ort::RunOptions& options = Ort::RunOptions(nullptr));

std::string read_file(const std::string& path);

/// A program's own allocator, which knows what is outstanding.
struct CountingAllocator : OrtAllocator {
  CountingAllocator();

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int blocks = 0;
};

/// Tests run in the folder that models.py has filled.
class WithEnvironment : public testing::Test {
 protected:
  WithEnvironment() { options.SetIntraOpNumThreads(1); }
  Ort::Session load(const std::string& name) { return {env, (name + ".onnx").c_str(), options}; }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "tests"};
  Ort::SessionOptions options;
};
