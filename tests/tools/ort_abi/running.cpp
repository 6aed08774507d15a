// Run, RunAsync and IoBinding.

#include <future>
#include <thread>

#include "support.hpp"

namespace {

class Running : public WithEnvironment {
 protected:
  static std::vector<Ort::Value> pair(const Floats& a, const Floats& b) {
    return list(tensor(a, {std::ssize(a) / 2, 2}), tensor(b, {std::ssize(b) / 2, 2}));
  }
  OrtErrorCode run_into(Ort::Value& sum) {
    const char* name = "sum";
    return CODE_OF(session.Run({}, names.data(), inputs.data(), 2, &name, &sum, 1));
  }

  Ort::Session session = load("arithmetic");
  const Names names{"a", "b"};
  const std::vector<Ort::Value> inputs = pair({1, 2}, {3, 4});
};

TEST_F(Running, NamesComeInAnyOrderAndMayRepeat) {
  const auto outputs = run(session, {"b", "a"}, inputs, {"product", "sum"});
  EXPECT_EQ(elements(outputs[0]), (Floats{3, 8}));
  EXPECT_EQ(elements(outputs[1]), (Floats{4, 6}));
  EXPECT_EQ(dims(outputs[1]), (Dims{1, 2}));
  EXPECT_EQ(outputs[0].GetTensorMemoryInfo().GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  for (const Ort::Value& sum : run(session, names, inputs, {"sum", "sum"})) {
    EXPECT_EQ(elements(sum), (Floats{4, 6}));
  }
}

TEST_F(Running, OutputsOutliveLaterRunsAndTheSession) {
  const auto first = run(session, names, inputs, {"sum"});
  const auto second = run(session, names, pair({0, 0}, {1, 1}), {"sum"});
  session = Ort::Session(nullptr);
  EXPECT_EQ(elements(first[0]), (Floats{4, 6}));
  EXPECT_EQ(elements(second[0]), (Floats{1, 1}));
}

TEST_F(Running, WrongArgumentsAreRefused) {
  EXPECT_EQ(CODE_OF(run(session, {"a", "c"}, inputs, {"sum"})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(run(session, {"a", ""}, inputs, {"sum"})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(run(session, names, inputs, {"quotient"})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(run(session, names, inputs, {})), ORT_INVALID_ARGUMENT);
  const auto with_b = [&](Ort::Value b) {
    return CODE_OF(run(session, names, list(tensor<float>({1, 2}, {1, 2}), std::move(b)), {"sum"}));
  };
  EXPECT_EQ(with_b(tensor<int64_t>({1, 2}, {1, 2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(with_b(floats({1, 2})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(with_b(tensor<float>({1, 2, 3}, {1, 3})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(with_b(Ort::Value::CreateSequence(list(floats({1})))), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(with_b(Ort::Value(nullptr)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(run(session, {"a"}, list(tensor<float>({1, 2}, {1, 2})), {"sum"})), ORT_FAIL);
  EXPECT_EQ(CODE_OF(run(session, names, pair({1, 2, 3, 4}, {1, 2, 3, 4, 5, 6}), {"sum"})),
            ORT_FAIL);
  EXPECT_EQ(elements(run(session, names, inputs, {"sum"})[0]), (Floats{4, 6}));
}

TEST_F(Running, FailureLeavesTheOutputsNull) {
  Ort::Session lookup = load("lookup");
  const Ort::Value index = tensor<int64_t>({2}, {1});
  const Names output_names{"negated", "y"};
  auto outputs = list(Ort::Value(nullptr), Ort::Value(nullptr));
  EXPECT_NE(CODE_OF(lookup.Run({}, Names{"index"}.data(), &index, 1, output_names.data(),
                               outputs.data(), 2)),
            ORT_OK);
  for (OrtValue* output : outputs) EXPECT_EQ(output, nullptr);
}

TEST_F(Running, GivenOutputsAreWrittenInPlace) {
  Floats memory(2);
  Ort::Value borrowed = view(memory, {1, 2});
  EXPECT_EQ(run_into(borrowed), ORT_OK);
  EXPECT_EQ(memory, (Floats{4, 6}));

  Ort::Value owned = tensor<float>({0, 0}, {1, 2});
  const float* before = owned.GetTensorData<float>();
  EXPECT_EQ(run_into(owned), ORT_OK);
  EXPECT_EQ(Floats(before, before + 2), (Floats{4, 6}));

  for (Ort::Value& wrong :
       list(floats({0, 0}), tensor<int64_t>({}, {1, 2}), tensor<float>({}, {2, 2}))) {
    EXPECT_EQ(run_into(wrong), ORT_INVALID_ARGUMENT);
  }
}

TEST_F(Running, GivenOutputsMayBeEmptyOrPacked) {
  Ort::Value none = tensor<float>({}, {0, 2});
  session.Run({}, names.data(), pair({}, {}).data(), 2, Names{"sum"}.data(), &none, 1);
  EXPECT_EQ(dims(none), (Dims{0, 2}));

  const int64_t count = 3;
  uint8_t fours[] = {0xE1, 0x0F};
  uint8_t twos[] = {0, 0xAA};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const Ort::Value x = Ort::Value::CreateTensor(cpu, fours, 2, &count, 1, kInt4);
  Ort::Value y =
      Ort::Value::CreateTensor(cpu, twos, 1, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);
  load("narrow").Run({}, Names{"x"}.data(), &x, 1, Names{"two"}.data(), &y, 1);
  EXPECT_EQ(twos[0] & 0b11'11'11, 0b11'10'01);
  EXPECT_EQ(twos[1], 0xAA);
}

TEST_F(Running, InitializerIsOverriddenForOneRun) {
  Ort::Session weighted = load("weighted");
  const auto overridden = run(weighted, {"x", "bias"}, list(floats({1, 1}), floats({5, 5})), {"y"});
  EXPECT_EQ(elements(overridden[0]), (Floats{15, 105}));
  EXPECT_EQ(elements(run(weighted, {"x"}, list(floats({1, 1})), {"y"})[0]), (Floats{11, 102}));
}

TEST_F(Running, Strings) {
  Ort::Session model = load("strings");
  const Ort::Value words = strings({"a", "é"});
  Ort::Value given = strings({"", ""});
  model.Run({}, Names{"x"}.data(), &words, 1, Names{"y"}.data(), &given, 1);
  EXPECT_EQ(texts(given), (Strings{"aa", "éé"}));
  EXPECT_EQ(texts(run(model, {"x"}, list(strings({"b"})), {"y"})[0]), Strings{"bb"});
}

TEST_F(Running, OperatorsThatNeedOtherLibraries) {
  Ort::Session model = load("regex");
  EXPECT_TRUE(*run(model, {"x"}, list(strings({"aaa"})), {"y"})[0].GetTensorData<bool>());
}

TEST_F(Running, Sequences) {
  Ort::Session model = load("sequence");
  const auto outputs =
      run(model, {"items", "item"},
          list(Ort::Value::CreateSequence(list(floats({1}))), floats({2, 3})), {"longer"});
  ASSERT_EQ(outputs[0].GetCount(), 2);
  EXPECT_EQ(elements(outputs[0].GetValue(0, allocator())), Floats{1});
  EXPECT_EQ(elements(outputs[0].GetValue(1, allocator())), (Floats{2, 3}));
}

TEST_F(Running, Maps) {
  Ort::Session zip = load("zip_map");
  const auto maps = run(zip, {"x"}, list(tensor<float>({1, 2, 3}, {1, 3})), {"y"});
  const Ort::Value map = maps[0].GetValue(0, allocator());
  EXPECT_EQ(elements<int64_t>(map.GetValue(0, allocator())), (Dims{10, 20, 30}));
  EXPECT_EQ(elements(map.GetValue(1, allocator())), (Floats{2, 3, 1}));

  Ort::Session dictionary = load("dictionary");
  const auto given = list(Ort::Value::CreateMap(strings({"c", "a"}), floats({1, 2})));
  EXPECT_EQ(elements(run(dictionary, {"x"}, given, {"y"})[0]), (Floats{2, 0, 1}));
}

TEST_F(Running, Optionals) {
  Ort::Session model = load("optional");
  const auto present = run(model, {"x"}, list(floats({1, 2})), {"has", "same"});
  EXPECT_TRUE(*present[0].GetTensorData<bool>());
  EXPECT_EQ(elements(present[1]), (Floats{1, 2}));
  const auto absent = run(model, {}, {}, {"has", "same"});
  EXPECT_FALSE(*absent[0].GetTensorData<bool>());
  EXPECT_FALSE(absent[1].HasValue());
}

TEST_F(Running, NarrowElementsArePacked) {
  Ort::Session model = load("narrow");
  const int64_t count = 3;
  auto given = list(Ort::Value::CreateTensor(allocator(), &count, 1, kInt4));
  // 1, -2 and -1, the first in the lowest bits.
  std::copy_n("\xE1\x0F", 2, given[0].GetTensorMutableData<char>());
  const auto outputs = run(model, {"x"}, given, {"wide", "two", "power"});
  EXPECT_EQ(elements(outputs[0]), (Floats{1, -2, -1}));
  EXPECT_EQ(outputs[1].GetTensorTypeAndShapeInfo().GetElementType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);
  EXPECT_EQ(*outputs[1].GetTensorData<uint8_t>() & 0b11'11'11, 0b11'10'01);
  EXPECT_EQ(outputs[2].GetTensorTypeAndShapeInfo().GetElementType(), 26);
  EXPECT_EQ(elements<uint8_t>(outputs[2]), (std::vector<uint8_t>{127, 128, 127}));
}

TEST_F(Running, RunOptionsKeepTheirSettings) {
  Ort::RunOptions given;
  EXPECT_EQ(given.GetRunLogSeverityLevel(), -1);
  given.SetRunTag("tag").SetRunLogSeverityLevel(4).SetRunLogVerbosityLevel(2);
  given.AddConfigEntry("key", "value");
  EXPECT_STREQ(given.GetRunTag(), "tag");
  EXPECT_EQ(given.GetRunLogSeverityLevel(), 4);
  EXPECT_EQ(given.GetRunLogVerbosityLevel(), 2);
  EXPECT_STREQ(given.GetConfigEntry("key"), "value");
  EXPECT_EQ(given.GetConfigEntry("other"), nullptr);
}

TEST_F(Running, TerminateStopsOnlyTheRunsWithThoseOptions) {
  Ort::Session endless = load("endless");
  Ort::RunOptions stoppable;
  const auto trips = [&](int64_t count, const Ort::RunOptions& given) {
    return CODE_OF(run(endless, {"trips"}, list(tensor<int64_t>({count}, {})), {"last"}, given));
  };
  auto long_run = std::async(std::launch::async, [&] { return trips(INT64_MAX, stoppable); });
  EXPECT_EQ(long_run.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  stoppable.SetTerminate();
  EXPECT_EQ(trips(3, {}), ORT_OK);
  EXPECT_EQ(long_run.get(), ORT_FAIL);
  EXPECT_EQ(trips(3, stoppable), ORT_FAIL);
  stoppable.UnsetTerminate();
  EXPECT_EQ(trips(3, stoppable), ORT_OK);
}

TEST_F(Running, ThreadsShareASession) {
  options.SetIntraOpNumThreads(2).EnableProfiling("threads");
  session = load("arithmetic");
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 6; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 100; ++round) {
        const Floats a(2 * (1 + round % 3), thread), b(a.size(), round);
        const bool adds = round % 2 == 0;
        EXPECT_EQ(elements(run(session, names, pair(a, b), {adds ? "sum" : "product"})[0]),
                  Floats(a.size(), adds ? thread + round : thread * round));
      }
    });
  }
}

struct AsyncRun {
  void start(Ort::Session& session, const Names& names, const std::vector<Ort::Value>& inputs) {
    const RunAsyncCallbackFn callback = [](void* self, OrtValue**, size_t count,
                                           OrtStatus* status) {
      auto& run = *static_cast<AsyncRun*>(self);
      run.count = count;
      run.thread = std::this_thread::get_id();
      std::promise(std::move(run.ended)).set_value(code(status));
    };
    session.RunAsync(options, names.data(), inputs.data(), inputs.size(), &name, &output, 1,
                     callback, this);
  }

  const char* name = "sum";
  Ort::RunOptions options;
  Ort::Value output{nullptr};
  size_t count = 9;
  std::thread::id thread;
  std::promise<OrtErrorCode> ended;
  std::future<OrtErrorCode> result = ended.get_future();
};

TEST_F(Running, AsyncRunsCallBackFromAnotherThread) {
  EXPECT_EQ(CODE_OF(AsyncRun().start(session, names, inputs)), ORT_INVALID_ARGUMENT);
  options.SetIntraOpNumThreads(2);
  session = load("arithmetic");
  std::vector<AsyncRun> runs(8);
  runs[3].name = "quotient";
  for (AsyncRun& run : runs) run.start(session, names, inputs);
  for (AsyncRun& run : runs) {
    const bool fails = &run == &runs[3];
    EXPECT_EQ(run.result.get(), fails ? ORT_INVALID_ARGUMENT : ORT_OK);
    EXPECT_EQ(run.count, fails ? 0 : 1);
    EXPECT_NE(run.thread, std::this_thread::get_id());
    EXPECT_TRUE(fails || elements(run.output) == (Floats{4, 6}));
  }
}

TEST_F(Running, ReleaseWaitsForAsyncRuns) {
  if (!is_onnxrun()) GTEST_SKIP() << "ONNX Runtime frees what the runs still use";
  options.SetIntraOpNumThreads(2);
  session = load("arithmetic");
  std::vector<AsyncRun> runs(8);
  for (AsyncRun& run : runs) run.start(session, names, inputs);
  session = Ort::Session(nullptr);
  for (AsyncRun& run : runs) EXPECT_EQ(run.count, 1);
}

TEST_F(Running, CallbackMayReleaseItsSession) {
  if (!is_onnxrun()) GTEST_SKIP() << "ONNX Runtime's thread would join itself";
  options.SetIntraOpNumThreads(2);
  struct Last {
    Ort::Session session;
    std::promise<void> ended;
  } last{load("arithmetic")};
  const RunAsyncCallbackFn release = [](void* state, OrtValue**, size_t, OrtStatus*) {
    auto& last = *static_cast<Last*>(state);
    last.session = Ort::Session(nullptr);
    std::promise(std::move(last.ended)).set_value();
  };
  const std::future<void> ended = last.ended.get_future();
  AsyncRun run;
  last.session.RunAsync(run.options, names.data(), inputs.data(), 2, &run.name, &run.output, 1,
                        release, &last);
  ended.wait();
  EXPECT_EQ(elements(run.output), (Floats{4, 6}));
}

class Binding : public Running {
 protected:
  Ort::IoBinding binding{session};
  const Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

TEST_F(Binding, SharesElementsButNotHandles) {
  Floats a{1, 2};
  Floats sum(2);
  binding.BindInput("a", view(a, {1, 2}));
  binding.BindInput("b", tensor<float>({0, 0}, {1, 2}));
  binding.BindInput("b", tensor<float>({3, 4}, {1, 2}));
  binding.BindOutput("product", cpu);
  binding.BindOutput("sum", view(sum, {1, 2}));
  EXPECT_EQ(binding.GetOutputNames(), (Strings{"product", "sum"}));
  EXPECT_FALSE(binding.GetOutputValues()[0].HasValue());

  session.Run({}, binding);
  const auto outputs = binding.GetOutputValues();
  EXPECT_EQ(elements(outputs[0]), (Floats{3, 8}));
  EXPECT_EQ(outputs[1].GetTensorData<float>(), sum.data());
  EXPECT_EQ(sum, (Floats{4, 6}));

  a[0] = 10;
  binding.SynchronizeInputs();
  session.Run({}, binding);
  binding.SynchronizeOutputs();
  binding = Ort::IoBinding(nullptr);
  EXPECT_EQ(elements(outputs[0]), (Floats{30, 8}));
  EXPECT_EQ(sum, (Floats{13, 6}));
}

TEST_F(Binding, OutputFeedsTheNextRun) {
  binding.BindInput("a", inputs[0]);
  binding.BindInput("b", inputs[1]);
  for (int round = 0; round < 3; ++round) {
    binding.BindOutput("sum", cpu);
    session.Run({}, binding);
    binding.BindInput("a", binding.GetOutputValues()[0]);
  }
  EXPECT_EQ(elements(binding.GetOutputValues()[0]), (Floats{10, 14}));
}

TEST_F(Binding, OneTensorIsInputAndOutput) {
  binding.BindInput("a", inputs[0]);
  binding.BindInput("b", inputs[1]);
  binding.BindOutput("sum", inputs[0]);
  session.Run({}, binding);
  EXPECT_EQ(elements(inputs[0]), (Floats{4, 6}));
}

TEST_F(Binding, WrongBindingsAreRefused) {
  binding.BindInput("a", inputs[0]);
  binding.BindInput("b", inputs[1]);
  EXPECT_EQ(CODE_OF(session.Run({}, binding)), ORT_INVALID_ARGUMENT);
  binding.BindOutput("quotient", cpu);
  EXPECT_EQ(CODE_OF(session.Run({}, binding)), ORT_INVALID_ARGUMENT);
  binding.ClearBoundOutputs();
  EXPECT_TRUE(binding.GetOutputNames().empty() && binding.GetOutputValues().empty());
  binding.BindOutput("sum", cpu);
  EXPECT_EQ(CODE_OF(session.Run({}, binding)), ORT_OK);
  binding.ClearBoundInputs();
  EXPECT_EQ(CODE_OF(session.Run({}, binding)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(binding.BindInput("c", inputs[0])), ORT_FAIL);
}

}  // namespace
