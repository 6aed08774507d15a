// NULL in place of each pointer. Where ONNX Runtime crashes, ours must return an error.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <functional>
#include <map>
#include <span>
#include <tuple>

#include "support.hpp"

namespace {

constexpr int kCrashed = 100;

// In a child process, so that neither a crash nor a success leaves anything behind.
int outcome_of(const std::function<OrtStatus*()>& call) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, [](int) { _exit(kCrashed); });
    std::set_terminate([] { _exit(kCrashed); });
    _exit(code(call()));
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/// What NULL gives at some positions, counted from 1. All others give the usual code.
using Unusual = std::map<size_t, OrtErrorCode>;

template <size_t kPosition, class Function, class Arguments>
void check_null(const char* name, Function function, Arguments arguments, const Unusual& unusual) {
  using Argument = std::tuple_element_t<kPosition, Arguments>;
  if constexpr (std::is_pointer_v<Argument>) {
    std::get<kPosition>(arguments) = nullptr;
    const int outcome = outcome_of([&] { return std::apply(function, arguments); });
    if (outcome == kCrashed && !is_onnxrun()) return;
    const auto found = unusual.find(kPosition + 1);
    constexpr bool kIsText = std::is_same_v<Argument, const char*>;
    const OrtErrorCode usual = kIsText ? ORT_RUNTIME_EXCEPTION : ORT_INVALID_ARGUMENT;
    EXPECT_EQ(outcome, found == unusual.end() ? usual : found->second)
        << name << ", argument " << kPosition + 1;
  }
}

template <class... Parameters>
void check_nulls(const char* name, OrtStatus* (*function)(Parameters...), const Unusual& unusual,
                 std::type_identity_t<Parameters>... valid) {
  ASSERT_EQ(outcome_of([&] { return function(valid...); }), ORT_OK) << name;
  [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
    (check_null<kPositions>(name, function, std::tuple(valid...), unusual), ...);
  }
  (std::index_sequence_for<Parameters...>());
}

#define CHECK_NULLS(name, ...) check_nulls(#name, api().name, __VA_ARGS__)

/// A place for a result of any type.
struct Out {
  template <class T>
  operator T*() {  // NOLINT(google-explicit-constructor): the slot decides the type
    return reinterpret_cast<T*>(room);
  }
  alignas(8) char room[64]{};
};

class Nulls : public WithEnvironment {
 protected:
  Out out;
  Ort::Session session = load("weighted");
  const Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const Ort::Value numbers = floats({1, 2});
  const int64_t two = 2;
};

TEST_F(Nulls, Values) {
  Floats data{1, 2};
  const int64_t zero = 0;
  CHECK_NULLS(CreateTensorAsOrtValue, {}, allocator(), &two, 1, kFloat, out);
  CHECK_NULLS(CreateTensorWithDataAsOrtValue, {{2, ORT_OK}}, cpu, data.data(), 8, &two, 1, kFloat,
              out);
  CHECK_NULLS(IsTensor, {}, numbers, out);
  CHECK_NULLS(HasValue, {}, numbers, out);
  CHECK_NULLS(GetValueType, {}, numbers, out);
  CHECK_NULLS(GetTypeInfo, {}, numbers, out);
  CHECK_NULLS(GetTensorTypeAndShape, {}, numbers, out);
  CHECK_NULLS(GetTensorMutableData, {}, numbers, out);
  CHECK_NULLS(GetTensorSizeInBytes, {}, numbers, out);
  CHECK_NULLS(GetTensorMemoryInfo, {}, numbers, out);
  CHECK_NULLS(TensorAt, {}, numbers, &zero, 1, out);

  const Ort::Value words = strings({"a"});
  const char* word = "b";
  CHECK_NULLS(FillStringTensor, {}, words, &word, 1);
  CHECK_NULLS(FillStringTensorElement, {}, words, word, 0);
  CHECK_NULLS(GetStringTensorDataLength, {}, words, out);
  CHECK_NULLS(GetStringTensorContent, {}, words, out, 8, out, 1);
  CHECK_NULLS(GetStringTensorElement, {}, words, 8, 0, out);

  const OrtValue* item = numbers;
  const Ort::Value sequence = Ort::Value::CreateSequence(list(floats({1})));
  CHECK_NULLS(CreateValue, {}, &item, 1, ONNX_TYPE_SEQUENCE, out);
  CHECK_NULLS(GetValueCount, {}, sequence, out);
  CHECK_NULLS(GetValue, {}, sequence, 0, allocator(), out);
}

TEST_F(Nulls, TypesAndMemory) {
  const Ort::TypeInfo type = numbers.GetTypeInfo();
  const Ort::TensorTypeAndShapeInfo info = numbers.GetTensorTypeAndShapeInfo();
  CHECK_NULLS(GetOnnxTypeFromTypeInfo, {}, type, out);
  CHECK_NULLS(CastTypeInfoToTensorInfo, {}, type, out);
  CHECK_NULLS(GetTensorElementType, {}, info, out);
  CHECK_NULLS(GetDimensionsCount, {}, info, out);
  CHECK_NULLS(GetDimensions, {}, info, out, 1);
  CHECK_NULLS(GetSymbolicDimensions, {}, info, out, 1);
  CHECK_NULLS(SetDimensions, {}, info, &two, 1);
  CHECK_NULLS(CreateMemoryInfo, {}, "Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault, out);
  CHECK_NULLS(CreateCpuMemoryInfo, {}, OrtDeviceAllocator, OrtMemTypeDefault, out);
  CHECK_NULLS(CompareMemoryInfo, {}, cpu, cpu, out);
  CHECK_NULLS(MemoryInfoGetName, {}, cpu, out);
  CHECK_NULLS(AllocatorAlloc, {}, allocator(), 8, out);
  CHECK_NULLS(AllocatorGetInfo, {}, allocator(), out);
  CHECK_NULLS(CreateAllocator, {}, session, cpu, out);
  CountingAllocator counting;
  CHECK_NULLS(RegisterAllocator, {}, env, &counting);
  CHECK_NULLS(GetSharedAllocator, {}, env, cpu, out);
}

TEST_F(Nulls, Options) {
  const Ort::RunOptions run_options;
  Floats data{1, 2};
  options.AddConfigEntry("key", "value");
  size_t room = 8;
  CHECK_NULLS(CreateEnv, {{2, ORT_OK}}, ORT_LOGGING_LEVEL_FATAL, "id", out);
  CHECK_NULLS(CreateSessionOptions, {}, out);
  CHECK_NULLS(CloneSessionOptions, {}, options, out);
  CHECK_NULLS(SetIntraOpNumThreads, {}, options, 1);
  CHECK_NULLS(SetInterOpNumThreads, {}, options, 1);
  CHECK_NULLS(SetSessionLogId, {}, options, "id");
  CHECK_NULLS(EnableProfiling, {}, options, "prefix");
  CHECK_NULLS(AddSessionConfigEntry, {{2, ORT_INVALID_ARGUMENT}, {3, ORT_INVALID_ARGUMENT}},
              options, "key", "value");
  CHECK_NULLS(GetSessionConfigEntry, {{3, ORT_OK}}, options, "key", out, &room);
  CHECK_NULLS(AddInitializer, {{2, ORT_INVALID_ARGUMENT}}, options, "scale", view(data, {2}));
  CHECK_NULLS(AddFreeDimensionOverrideByName, {}, options, "n", 1);
  CHECK_NULLS(CreateRunOptions, {}, out);
  CHECK_NULLS(RunOptionsSetRunTag, {{2, ORT_OK}}, run_options, "tag");
  CHECK_NULLS(RunOptionsSetTerminate, {}, run_options);
  CHECK_NULLS(AddRunConfigEntry, {}, run_options, "key", "value");
}

TEST_F(Nulls, Sessions) {
  const std::string bytes = read_file("weighted.onnx");
  const Ort::ModelMetadata metadata = load("arithmetic").GetModelMetadata();
  CHECK_NULLS(CreateSession, {{2, ORT_INVALID_ARGUMENT}, {3, ORT_OK}}, env, "weighted.onnx",
              options, out);
  CHECK_NULLS(CreateSessionFromArray, {{4, ORT_OK}}, env, bytes.data(), bytes.size(), options, out);
  CHECK_NULLS(SessionGetInputCount, {}, session, out);
  CHECK_NULLS(SessionGetInputName, {}, session, 0, allocator(), out);
  CHECK_NULLS(SessionGetOutputTypeInfo, {}, session, 0, out);
  CHECK_NULLS(SessionGetModelMetadata, {}, session, out);
  CHECK_NULLS(SessionEndProfiling, {}, session, allocator(), out);
  CHECK_NULLS(ModelMetadataGetGraphName, {}, metadata, allocator(), out);
  CHECK_NULLS(ModelMetadataLookupCustomMetadataMap, {}, metadata, allocator(), "first", out);
}

TEST_F(Nulls, Runs) {
  const Ort::RunOptions run_options;
  const char* x = "x";
  const char* y = "y";
  const char* none = nullptr;
  const OrtValue* input = numbers;
  CHECK_NULLS(Run, {{2, ORT_OK}}, session, run_options, &x, &input, 1, &y, 1, out);
  EXPECT_EQ(code(api().Run(session, nullptr, &none, &input, 1, &y, 1, out)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code(api().Run(session, nullptr, &x, &input, 1, &none, 1, out)), ORT_INVALID_ARGUMENT);
  const auto hollow = list(Ort::Value::CreateTensor(cpu, nullptr, 8, &two, 1, kFloat));
  const OrtValue* empty = hollow[0];
  EXPECT_EQ(outcome_of([&] { return api().Run(session, nullptr, &x, &empty, 1, &y, 1, out); }),
            is_onnxrun() ? ORT_INVALID_ARGUMENT : kCrashed);

  Ort::IoBinding binding(session);
  binding.BindInput(x, numbers);
  binding.BindOutput(y, cpu);
  CHECK_NULLS(CreateIoBinding, {}, session, out);
  CHECK_NULLS(BindInput, {}, binding, x, numbers);
  CHECK_NULLS(BindOutput, {}, binding, y, numbers);
  CHECK_NULLS(BindOutputToDevice, {}, binding, y, cpu);
  CHECK_NULLS(RunWithBinding, {{2, ORT_OK}}, session, run_options, binding);
  CHECK_NULLS(GetBoundOutputNames, {}, binding, allocator(), out, out, out);
  CHECK_NULLS(GetBoundOutputValues, {}, binding, allocator(), out, out);
}

template <class Result, class... Parameters>
void check_with_nothing(std::string_view name, Result (*function)(Parameters...)) {
  ASSERT_NE(function, nullptr) << name;
  if (!is_onnxrun() && !(name.starts_with("Release") && std::is_void_v<Result>)) return;
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    const Ort::Status status(function(Parameters()...));
    if (status.IsOK() || name == "CreateStatus") return;
    EXPECT_TRUE(status.GetErrorMessage().starts_with(std::string(name) + ": ")) << name;
  } else {
    function(Parameters()...);
  }
}

TEST(Table, EverySlotIsFilledAndSurvivesZeros) {
#define SLOT(name) check_with_nothing(#name, api().name);
#include <slots.inc>
#undef SLOT
  constexpr size_t kSlotsOfApi32 = 429;
  const auto is_filled = [](const auto* table, size_t slots = 0) {
    const std::span all(reinterpret_cast<void* const*>(table),
                        std::max(slots, sizeof *table / sizeof(void*)));
    return table != nullptr && std::ranges::count(all, nullptr) == 0;
  };
  EXPECT_TRUE(is_filled(&api(), kSlotsOfApi32));
  EXPECT_TRUE(is_filled(api().GetCompileApi()));
  EXPECT_TRUE(is_filled(api().GetInteropApi()));
  EXPECT_TRUE(is_filled(api().GetModelEditorApi()));
}

TEST(Table, WhatIsAbsentSaysSoUnderItsName) {
  if (!is_onnxrun()) GTEST_SKIP() << "ONNX Runtime has these";
  Out out;
  const Ort::Status status(api().CreateCustomOpDomain("domain", out));
  EXPECT_EQ(status.GetErrorCode(), ORT_NOT_IMPLEMENTED);
  EXPECT_EQ(status.GetErrorMessage(), "CreateCustomOpDomain: not implemented in onnxrun");
  const Ort::Status last(reinterpret_cast<OrtStatus* (*const*)()>(&api())[428]());
  EXPECT_EQ(last.GetErrorMessage(), "EpDevice_GetMemoryCapacity: not implemented in onnxrun");
  EXPECT_EQ(code(api().GetModelEditorApi()->CreateGraph(out)), ORT_NOT_IMPLEMENTED);
  EXPECT_EQ(api().GetTrainingApi(ORT_API_VERSION), nullptr);
}

}  // namespace
