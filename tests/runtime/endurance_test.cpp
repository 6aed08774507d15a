// A Model and its Sessions over many runs, errors, threads and loads.

#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include "onnxrun/onnxrun.hpp"
#include "tests/support/model_files.hpp"

namespace onnxrun {
namespace {

using namespace std::chrono_literals;
Tensor ramp(const Shape& shape) {
  Tensor tensor(DType::float32, shape);
  int i = 0;
  for (float& element : tensor.data<float>()) element = static_cast<float>(i++ % 13) / 8 - 0.75F;
  return tensor;
}

std::vector<float> result_of(const Outputs& outputs) {
  return {outputs[0].data<float>().begin(), outputs[0].data<float>().end()};
}

constexpr int64_t kWidth = 64;

// Packed weights, a fusion, a value whose shape depends on the data, and a body.
std::string network() {
  const std::string body = input("i") + input("go") + input("v") + node("Tanh", {"v"}, "next") +
                           output("go") + output("next");
  return input("x") + input("trips") + initializer("w", ramp({kWidth, kWidth})) +
         node("MatMul", {"x", "w"}, "product") + node("Relu", {"product"}, "active") +
         node("Loop", {"trips", "", "active"}, "y", text(5, text(1, "body") + text(6, body))) +
         node("NonZero", {"active"}, "positions") + output("y") + output("positions");
}

Outputs run(Session& session, int64_t rows, int64_t trips = 2) {
  return session.run({{"x", ramp({rows, kWidth})}, {"trips", Tensor::scalar(trips)}});
}

std::vector<float> fresh_result(const Model& model, int64_t rows) {
  Session session(model, {.threads = 1});
  return result_of(run(session, rows));
}

template <class Work>
void expect_error(const Work& work, std::string_view part) {
  try {
    work();
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(part), std::string_view::npos) << error.what();
  }
}

size_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST(Limits, TimeoutStopsEachLongRunAndNoOther) {
  const Model model = load(network());
  Session session(model, {.threads = 1, .timeout = 200ms});
  expect_error([&] { run(session, 1, INT64_MAX); }, "timeout");
  // Without trips, only a stall of the whole process could fail this.
  EXPECT_NO_THROW(run(session, 1, 0));
}

TEST(Limits, AnotherThreadCancelsALoop) {
  const Model model = load(network());
  std::atomic<bool> cancel = false;
  std::atomic<int> calls = 0;
  const auto count = [&](const NodeProfile&, auto, auto) { ++calls; };
  Session session(model, {.profile = true, .cancel = &cancel, .observer = count});
  std::thread canceller([&] {
    while (calls < 100) std::this_thread::yield();
    cancel = true;
  });
  expect_error([&] { run(session, 3, INT64_MAX); }, "cancelled");
  canceller.join();
  expect_error([&] { run(session, 3); }, "cancelled");
  cancel = false;
  EXPECT_EQ(result_of(run(session, 3)), fresh_result(model, 3));
}

// As the rows grow, the limit is met in each of the nodes in turn.
TEST(Limits, SessionRunsOnAfterMeetingItsMemoryLimit) {
  const Model model = load(network());
  const std::vector<float> expected = fresh_result(model, 50);
  Session session(model, {.threads = 1, .max_memory = 1 << 20});
  int failures = 0;
  for (int64_t rows = 100; rows < 6000; rows += 37) {
    try {
      run(session, rows);
    } catch (const Error& error) {
      ++failures;
      ASSERT_NE(std::string(error.what()).find("memory limit"), std::string::npos) << error.what();
      ASSERT_EQ(result_of(run(session, 50)), expected) << "after " << rows << " rows";
    }
  }
  EXPECT_GT(failures, 50);
}

TEST(Limits, ResultsCountOnlyWhileTheyAreHeld) {
  Session session(load(input("x") + node("Neg", {"x"}, "y") + output("y")),
                  {.max_memory = 1 << 20});
  const auto negate = [&] { return session.run({{"x", ramp({100'000})}}); };
  for (int i = 0; i < 20; ++i) negate();
  const Outputs held[] = {negate(), negate()};
  expect_error(negate, "memory limit");
}

TEST(Endurance, SessionRunsOnAfterABadShape) {
  const Model model = load(network());
  Session session(model);
  for (const int64_t rows : {4, 4, 9, 1}) {
    const Tensor trips = Tensor::scalar<int64_t>(2);
    expect_error([&] { session.run({{"x", ramp({rows, 3})}, {"trips", trips}}); }, "MatMul");
    expect_error([&] { session.run({{"x", ramp({rows, kWidth})}, {"trips", ramp({})}}); }, "Loop");
    EXPECT_EQ(result_of(run(session, rows)), fresh_result(model, rows));
  }
}

TEST(Endurance, AnyOutputMayOverwriteAnyInput) {
  std::string graph;
  for (const std::string name : {"a", "b", "c"}) {
    graph += input(name) + node("Neg", {name}, "-" + name) + output("-" + name);
  }
  Session session(load(graph));
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const auto pair = [&](int first) { return Tensor::view(DType::float32, {2}, &memory[first]); };
  const Value inputs[] = {pair(0), pair(3), pair(1)};
  Value outputs[] = {pair(4), pair(0), pair(2)};
  session.run(inputs, outputs);
  EXPECT_EQ(memory, std::vector<float>({-4, -5, -2, -3, -1, -2}));
}

TEST(Endurance, EightThreadsShareOneModel) {
  constexpr int kThreads = 8;
  constexpr int64_t kRows[] = {1, 7, 300};
  std::vector<std::vector<float>> expected;
  for (const int64_t rows : kRows) expected.push_back(fresh_result(load(network()), rows));

  // Their first runs race to pack the weights.
  const Model model = load(network());
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Session session(model, {.threads = 1 + thread % 2});
      start.arrive_and_wait();
      for (int turn = thread; turn < thread + 30; ++turn) {
        EXPECT_EQ(result_of(run(session, kRows[turn % 3])), expected[turn % 3]);
      }
    });
  }
}

// For the blocks that malloc keeps at hand. A leak of the smallest block would far exceed it.
constexpr size_t kSlack = 4096;

TEST(Endurance, MemoryIsFlatOverRunsWithChangingShapes) {
  Session session(load(network()), {.threads = 1});
  const auto run_many = [&](int count) {
    for (int i = 0; i < count; ++i) run(session, i * 7 % 11, i % 3);
  };
  run_many(330);
  const size_t before = heap_in_use();
  run_many(100'000);
  EXPECT_LE(heap_in_use(), before + 16 * kSlack);
}

TEST(Endurance, MemoryIsFlatOverLoads) {
  const auto load_many = [](int count) {
    for (int i = 0; i < count; ++i) fresh_result(load(network()), 2);
  };
  load_many(100);
  const size_t before = heap_in_use();
  load_many(1000);
  EXPECT_LE(heap_in_use(), before + 2 * kSlack);
}

TEST(Endurance, ChangingTheFileAfterLoadingChangesNothing) {
  const std::string path = testing::TempDir() + "endurance_" + std::to_string(getpid()) + ".onnx";
  // Weights that are packed on the first run, and others that are read on every run.
  const std::string graph =
      network() + initializer("bias", ramp({100, kWidth})) + node("Add", {"bias", "y"}, "sum");
  const std::string file = file_of(output("sum") + graph);
  const std::vector<float> expected = fresh_result(load(output("sum") + graph), 1);
  for (const bool optimize : {true, false}) {
    std::ofstream(path) << file;
    const Model model = Model::load(path, {.optimize = optimize});
    const Model untouched = Model::load(path, {.optimize = optimize});
    std::fstream(path) << std::string(file.size(), '\x7f');
    EXPECT_EQ(fresh_result(model, 1), expected);
    std::filesystem::resize_file(path, 0);
    EXPECT_EQ(fresh_result(untouched, 1), expected);
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace onnxrun
