// Environments, options, loading, and what a session says of its model.

#include <filesystem>

#include "support.hpp"

namespace {

using Sessions = WithEnvironment;

Floats weighted(Ort::Session session) {
  return elements(run(session, {"x"}, list(floats({1, 1})), {"y"})[0]);
}

TEST(Library, HasEachVersionUpToItsOwn) {
  EXPECT_STREQ(api_base().GetVersionString(), "1.32.0");
  for (uint32_t version = 1; version <= 32; ++version) {
    EXPECT_EQ(api_base().GetApi(version), &api());
  }
  EXPECT_EQ(api_base().GetApi(0), nullptr);
  EXPECT_EQ(api_base().GetApi(33), nullptr);
}

TEST(Library, StatusKeepsACopyOfItsMessage) {
  const Ort::Status status(std::string("why").c_str(), ORT_NO_MODEL);
  EXPECT_EQ(status.GetErrorMessage(), "why");
  EXPECT_EQ(status.GetErrorCode(), ORT_NO_MODEL);
}

TEST(Library, KeyValuePairs) {
  Ort::KeyValuePairs pairs;
  for (const char* value : {"1", "2"}) pairs.Add("a", value);
  pairs.Add("b", "3");
  pairs.Add("", "4");
  pairs.Remove("b");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_EQ(pairs.GetKeyValuePairs(), (std::unordered_map<std::string, std::string>{{"a", "2"}}));
}

TEST(Environment, IsSharedUntilItsLastRelease) {
  Ort::Env first(ORT_LOGGING_LEVEL_FATAL);
  const Ort::Env second;
  EXPECT_EQ(static_cast<OrtEnv*>(first), static_cast<OrtEnv*>(second));
  first = Ort::Env(nullptr);
  EXPECT_EQ(weighted({second, "weighted.onnx", Ort::SessionOptions(nullptr)}), (Floats{11, 102}));
}

TEST(Environment, LendsItsThreads) {
  Ort::SessionOptions options;
  options.DisablePerSessionThreads();
  EXPECT_EQ(CODE_OF(Ort::Session(Ort::Env(ORT_LOGGING_LEVEL_FATAL), "weighted.onnx", options)),
            ORT_FAIL);
  Ort::ThreadingOptions threading;
  threading.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
  const Ort::Env env(threading, ORT_LOGGING_LEVEL_FATAL);
  EXPECT_EQ(weighted({env, "weighted.onnx", options}), (Floats{11, 102}));
}

TEST(Environment, LogsAtTheLevelOfTheSession) {
  Strings ids;
  const OrtLoggingFunction note = [](void* all, OrtLoggingLevel, const char*, const char* id,
                                     const char*,
                                     const char*) { static_cast<Strings*>(all)->emplace_back(id); };
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "environment", note, &ids);
  Ort::SessionOptions options;
  weighted({env, "weighted.onnx", options});
  EXPECT_EQ(ids, Strings{});
  options.SetLogId("session").SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  weighted({env, "weighted.onnx", options});
  EXPECT_GT(std::count(ids.begin(), ids.end(), "session"), 0);
}

TEST_F(Sessions, AllocatorsAreRegistered) {
  CountingAllocator counting;
  env.RegisterAllocator(&counting);
  EXPECT_EQ(static_cast<OrtAllocator*>(env.GetSharedAllocator(counting.memory)), &counting);
  env.UnregisterAllocator(counting.memory);
  EXPECT_EQ(CODE_OF(env.UnregisterAllocator(counting.memory)), ORT_INVALID_ARGUMENT);

  const auto arena = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  env.CreateAndRegisterAllocator(arena, Ort::ArenaCfg(0, -1, -1, -1));
  options.AddConfigEntry("session.use_env_allocators", "1");
  EXPECT_EQ(weighted(load("weighted")), (Floats{11, 102}));
  env.UnregisterAllocator(arena);
  counting.memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  EXPECT_EQ(CODE_OF(env.RegisterAllocator(&counting)), ORT_INVALID_ARGUMENT);
}

TEST_F(Sessions, HaveAnAllocatorForTheCpuAlone) {
  const Ort::Session session = load("weighted");
  Ort::Allocator own(session, Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault));
  EXPECT_NE(own.GetAllocation(8).get(), nullptr);
  const Ort::MemoryInfo cuda("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  EXPECT_EQ(CODE_OF(Ort::Allocator(session, cuda)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(session.GetMemoryInfoForOutputs()[0].GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
}

TEST_F(Sessions, OtherProvidersAreRefusedAndTheCpuRemains) {
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_CUDA({})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_TensorRT({})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_ROCM({})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_MIGraphX({})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider_OpenVINO_V2({})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::CUDAProviderOptions()), ORT_FAIL);
  for (const char* name : {"XNNPACK", "CoreML", "QNN", "Abacus"}) {
    EXPECT_EQ(CODE_OF(options.AppendExecutionProvider(name)), ORT_INVALID_ARGUMENT) << name;
  }
  const void* table = nullptr;
  EXPECT_EQ(code(api().GetExecutionProviderApi("DML", ORT_API_VERSION, &table)),
            ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(options.AppendExecutionProvider("CPU")), ORT_OK);
  EXPECT_EQ(weighted(load("weighted")), (Floats{11, 102}));
}

TEST_F(Sessions, TheCpuCanBeChosenAsADevice) {
  const Ort::ConstEpDevice device = env.GetEpDevices().front();
  EXPECT_STREQ(device.EpName(), "CPUExecutionProvider");
  EXPECT_EQ(device.Device().Type(), OrtHardwareDeviceType_CPU);
  options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs());
  EXPECT_EQ(weighted(load("weighted")), (Floats{11, 102}));
}

TEST_F(Sessions, EntriesAreKeptAndCloned) {
  options.AddConfigEntry("key", "old").AddConfigEntry("key", "value");
  const Ort::SessionOptions clone = options.Clone();
  options.AddConfigEntry("later", "1");
  EXPECT_EQ(clone.GetConfigEntry("key"), "value");
  EXPECT_FALSE(clone.HasConfigEntry("later"));
  EXPECT_EQ(CODE_OF(clone.GetConfigEntry("later")), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(options.AddConfigEntry("", "1")), ORT_INVALID_ARGUMENT);

  char buffer[5];
  size_t size = sizeof buffer;
  EXPECT_EQ(code(api().GetSessionConfigEntry(clone, "key", buffer, &size)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(size, 6);
  EXPECT_EQ(CODE_OF(options.SetGraphOptimizationLevel(GraphOptimizationLevel(50))),
            ORT_INVALID_ARGUMENT);
}

TEST_F(Sessions, SlotsBeyondTheHeaderAreInTheirPlaces) {
  using Getter = OrtStatus* (*)(const OrtSessionOptions*, int*);
  const auto get = [&](size_t slot) {
    int value = -1;
    EXPECT_EQ(code(reinterpret_cast<const Getter*>(&api())[slot](options, &value)), ORT_OK);
    return value;
  };
  constexpr size_t kGetMemPatternEnabled = 419, kGetSessionExecutionMode = 420;
  EXPECT_EQ(get(kGetMemPatternEnabled), 1);
  EXPECT_EQ(get(kGetSessionExecutionMode), ORT_SEQUENTIAL);
  options.DisableMemPattern().SetExecutionMode(ORT_PARALLEL);
  EXPECT_EQ(get(kGetMemPatternEnabled), 0);
  EXPECT_EQ(get(kGetSessionExecutionMode), ORT_PARALLEL);
}

TEST_F(Sessions, BadModelsHaveTheirCodes) {
  EXPECT_EQ(CODE_OF(load("absent")), ORT_NO_SUCHFILE);
  EXPECT_EQ(CODE_OF(load("garbage")), ORT_INVALID_PROTOBUF);
  EXPECT_EQ(CODE_OF(load("wrong_type")), ORT_INVALID_GRAPH);
  EXPECT_EQ(CODE_OF(load("unknown_operator")), ORT_INVALID_GRAPH);
  EXPECT_EQ(CODE_OF(load("own_operator")), ORT_FAIL);
  EXPECT_EQ(CODE_OF(load("future")), ORT_FAIL);
  EXPECT_EQ(CODE_OF(load("external")), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Session(env, "\xff\xff", 2, options)), ORT_INVALID_PROTOBUF);
  EXPECT_EQ(CODE_OF(Ort::Session(env, "", 0, options)), ORT_INVALID_ARGUMENT);
  options.SetLoadCancellationFlag(true);
  EXPECT_EQ(CODE_OF(load("weighted")), ORT_MODEL_LOAD_CANCELED);
}

TEST_F(Sessions, NeedNeitherTheirBytesNorTheirOptions) {
  std::string bytes = read_file("weighted.onnx");
  Ort::PrepackedWeightsContainer container;
  Ort::Session session(env, bytes.data(), bytes.size(), options.Clone(), container);
  std::fill(bytes.begin(), bytes.end(), 0);
  EXPECT_EQ(weighted(std::move(session)), (Floats{11, 102}));
}

TEST_F(Sessions, InitializersAreReplaced) {
  Floats scale{0, 0};
  const Ort::Value value = view(scale, {2});
  options.AddInitializer("scale", value);
  EXPECT_EQ(CODE_OF(options.AddInitializer("scale", value)), ORT_INVALID_ARGUMENT);
  scale[0] = scale[1] = 5;
  EXPECT_EQ(weighted(load("weighted")), (Floats{6, 7}));
}

TEST_F(Sessions, ExternalDataComesFromTensors) {
  Floats scale{3, 4};
  options.AddExternalInitializers({"scale"}, list(view(scale, {2})));
  Ort::Session session = load("external");
  scale[0] = 0;
  EXPECT_EQ(weighted(std::move(session)), (Floats{4, 6}));
}

TEST_F(Sessions, ExternalDataComesFromFilesInMemory) {
  std::string bytes = read_file("weights/weights.bin");
  options.AddExternalInitializersFromFilesInMemory({"weights.bin"}, {bytes.data()}, {bytes.size()});
  Ort::Session session = load("external");
  std::fill(bytes.begin(), bytes.end(), 0);
  EXPECT_EQ(weighted(std::move(session)), (Floats{4, 6}));
}

TEST_F(Sessions, ExternalDataComesFromAFolder) {
  const std::string bytes = read_file("external.onnx");
  options.AddConfigEntry("session.model_external_initializers_file_folder_path", "weights");
  EXPECT_EQ(weighted({env, bytes.data(), bytes.size(), options}), (Floats{4, 6}));
}

TEST_F(Sessions, FreeDimensionsAreFixed) {
  const auto first_input = [&](const Ort::SessionOptions& given) {
    const Ort::Session session(env, "arithmetic.onnx", given);
    return session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  };
  const Ort::SessionOptions by_name = options.Clone();
  ASSERT_EQ(code(api().AddFreeDimensionOverrideByName(by_name, "n", 4)), ORT_OK);
  EXPECT_EQ(first_input(by_name), (Dims{4, 2}));
  ASSERT_EQ(code(api().AddFreeDimensionOverride(options, "DATA_BATCH", 5)), ORT_OK);
  EXPECT_EQ(first_input(options), (Dims{5, 2}));
}

TEST_F(Sessions, OptimizedModelCanBeLoadedAgain) {
  options.SetOptimizedModelFilePath("saved.onnx");
  load("weighted");
  EXPECT_EQ(weighted({env, "saved.onnx", Ort::SessionOptions()}), (Floats{11, 102}));
  options.SetOptimizedModelFilePath("absent/saved.onnx");
  EXPECT_NE(CODE_OF(load("weighted")), ORT_OK);
}

TEST_F(Sessions, ListTheirInputsAndOutputs) {
  const Ort::Session session = load("weighted");
  EXPECT_EQ(session.GetInputNames(), Strings{"x"});
  // The header's GetOverridableInitializerNames leaks each name.
  EXPECT_EQ(session.GetOverridableInitializerCount(), 1);
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator()).get(), "bias");
  EXPECT_EQ(session.GetOutputNames(), Strings{"y"});
  EXPECT_EQ(session.GetOverridableInitializerTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(),
            Dims{2});
  EXPECT_EQ(CODE_OF(session.GetInputNameAllocated(1, allocator())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(session.GetOutputTypeInfo(1)), ORT_FAIL);
}

TEST_F(Sessions, TypesOutliveTheirSession) {
  const Ort::TypeInfo tensor = load("arithmetic").GetOutputTypeInfo(1);
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  EXPECT_EQ(info.GetShape(), (Dims{-1, 2}));
  EXPECT_STREQ(info.GetSymbolicDimensions()[0], "n");
  EXPECT_STREQ(info.GetSymbolicDimensions()[1], "");
  EXPECT_TRUE(info.HasShape());
  EXPECT_EQ(static_cast<const OrtMapTypeInfo*>(tensor.GetMapTypeInfo()), nullptr);

  const Ort::TypeInfo map =
      load("zip_map").GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(map.GetONNXType(), ONNX_TYPE_MAP);
  EXPECT_EQ(map.GetMapTypeInfo().GetMapKeyType(), kInt64);
  const Ort::TypeInfo contained =
      load("optional").GetInputTypeInfo(0).GetOptionalTypeInfo().GetOptionalElementType();
  EXPECT_EQ(contained.GetTensorTypeAndShapeInfo().GetShape(), Dims{2});
}

TEST_F(Sessions, MetadataOutlivesItsSessionAndUsesTheAllocator) {
  const Ort::ModelMetadata metadata = load("arithmetic").GetModelMetadata();
  CountingAllocator counting;
  EXPECT_STREQ(metadata.GetProducerNameAllocated(&counting).get(), "producer");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(&counting).get(), "arithmetic");
  EXPECT_STREQ(metadata.GetDomainAllocated(&counting).get(), "domain");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(&counting).get(), "of the model");
  EXPECT_STREQ(metadata.GetGraphDescriptionAllocated(&counting).get(), "of the graph");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("first", &counting).get(), "1");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("second", &counting).get(), "");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("third", &counting), nullptr);
  EXPECT_EQ(counting.blocks, 0);
  const auto keys = metadata.GetCustomMetadataMapKeysAllocated(&counting);
  EXPECT_EQ(keys.size(), 2);
  EXPECT_EQ(counting.blocks, 2);
  EXPECT_TRUE(
      load("weighted").GetModelMetadata().GetCustomMetadataMapKeysAllocated(&counting).empty());
}

TEST_F(Sessions, ProfileIsWrittenOnRequestOrOnRelease) {
  EXPECT_STREQ(load("weighted").EndProfilingAllocated(allocator()).get(), "");
  std::filesystem::create_directory("profiles");
  options.EnableProfiling("profiles/released");
  weighted(load("weighted"));
  EXPECT_FALSE(std::filesystem::is_empty("profiles"));

  options.EnableProfiling("asked");
  Ort::Session session = load("lookup");
  EXPECT_GT(session.GetProfilingStartTimeNs(), 0);
  run(session, {"index"}, list(tensor<int64_t>({0}, {1})), {"y"});
  const std::string path = session.EndProfilingAllocated(allocator()).get();
  EXPECT_TRUE(path.starts_with("asked_") && path.ends_with(".json")) << path;
  for (const char* word : {"\"model_run\"", "\"Gather\"", "_kernel_time"}) {
    EXPECT_NE(read_file(path).find(word), std::string::npos) << word;
  }
  EXPECT_STREQ(session.EndProfilingAllocated(allocator()).get(), "");
}

}  // namespace
