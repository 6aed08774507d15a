// The C++ interface, on the models in examples/.

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include "onnxrun/onnxrun.hpp"
#include "tests/support/graphs.hpp"

namespace {

std::atomic<size_t> allocations = 0;

}  // namespace

// The library's small buffers and all its containers come through these two.
void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::aligned_alloc(static_cast<size_t>(alignment), bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace onnxrun {
namespace {

Model example(const char* name) {
  return Model::load(std::filesystem::path(ONNXRUN_SOURCE_DIR) / "examples" / name);
}

template <class T>
std::vector<T> elements(const Value& value) {
  return {value.data<T>().begin(), value.data<T>().end()};
}

template <class Run>
void expect_steady_runs_do_not_allocate(const Run& run) {
  const size_t before_first = allocations;
  run();
  const size_t after_first = allocations;
  for (int repeat = 0; repeat < 10; ++repeat) run();
  EXPECT_EQ(allocations, after_first);
  EXPECT_GT(after_first, before_first) << "allocations are not being counted";
}

TEST(Session, ALaterRunLeavesAnEarlierResultAlone) {
  Session session(example("bitwise_not.onnx"));
  std::array<uint8_t, 2> x{0, 15};
  const Outputs first = session.run({{"x", Tensor::view(x, {2})}});
  x = {1, 2};
  const Outputs second = session.run({{"x", Tensor::view(x, {2})}});
  EXPECT_EQ(elements<uint8_t>(first["y"]), (std::vector<uint8_t>{255, 240}));
  EXPECT_EQ(elements<uint8_t>(second[0]), (std::vector<uint8_t>{254, 253}));
}

TEST(Session, AnOutputMayOverlapAnInput) {
  Session session(example("bitwise_not.onnx"));
  std::vector<uint8_t> memory(301, 1);
  const Value x = Tensor::view(DType::uint8, {300}, memory.data());
  Value y = Tensor::view(DType::uint8, {300}, memory.data() + 1);
  session.run({&x, 1}, {&y, 1});
  EXPECT_EQ(elements<uint8_t>(y), std::vector<uint8_t>(300, 254));
}

TEST(Session, RefusesWhatDoesNotFitAndCarriesOn) {
  Session session(example("bitwise_not.onnx"));
  std::array<uint8_t, 2> memory{};
  const Value x = Tensor::zeros(DType::uint8, {3});
  Value y = Tensor::view(memory, {2});
  EXPECT_THROW(session.run({&x, 1}, {&y, 1}), Error);
  EXPECT_THROW(session.run({{"z", x}}), Error);
  EXPECT_THROW(session.run({{"x", Tensor::zeros(DType::int8, {3})}}), Error);
  EXPECT_THROW(session.run({{"x", Tensor::zeros(DType::uint8, {3, 1})}}), Error);
  EXPECT_EQ(elements<uint8_t>(session.run({{"x", x}})["y"]), std::vector<uint8_t>(3, 255));
}

TEST(Session, ASteadyRunDoesNotAllocate) {
  Session session(example("branch.onnx"), {.threads = 2});
  std::vector<float> x(100'000, 2);
  std::vector<float> y(x.size());
  const std::array<Value, 2> inputs{Tensor::scalar(true), Tensor::view(x, {100'000})};
  Value output = Tensor::view(y, {100'000});
  expect_steady_runs_do_not_allocate([&] { session.run(inputs, {&output, 1}); });
  EXPECT_EQ(y, std::vector<float>(y.size(), -2));
}

TEST(Runner, ASteadyRunDoesNotAllocate) {
  Runner runner(example("bitwise_not.onnx"));
  const Value x = Tensor::zeros(DType::uint8, {300});
  const size_t first = 0;
  Value y;
  expect_steady_runs_do_not_allocate([&] {
    runner.run({&x, 1}, {&y, 1}, {.outputs = {&first, 1}});
  });
}

TEST(Session, ASteadyRunOfCompositesDoesNotAllocate) {
  TestGraph graph;
  ValueId x = graph.input(DType::float32);
  const ValueId w = graph.input(DType::float32);
  for (const char* equation : {"bld,de->ble", "bld,de->lbe", "bld,de->ble"}) {
    x = graph.add("Einsum", {x, w}, {{"equation", std::string_view(equation)}});
  }
  const std::vector<Value> inputs{Tensor::zeros(DType::float32, {3, 50, 16}),
                                  Tensor::zeros(DType::float32, {16, 16})};
  Value output;
  expect_steady_runs_do_not_allocate([&] { graph.run(inputs, output); });
  EXPECT_EQ(output.shape(), (Shape{50, 3, 16}));
}

TEST(Session, ASteadyRunOfANetworkDoesNotAllocate) {
  TestGraph graph;
  const ValueId image = graph.input(DType::float32);
  const ValueId filters = graph.input(DType::float32);
  const ValueId features = graph.add("Relu", {graph.add("Conv", {image, filters})});
  const ValueId turned = graph.add("Transpose", {graph.add("GlobalAveragePool", {features})});
  const ValueId scale = graph.add("Softmax", {graph.add("Flatten", {turned})}, {{"axis", 1}});
  const ValueId spread = graph.add("Expand", {scale, graph.add("Shape", {features})});
  graph.add("MatMul", {graph.add("Add", {spread, features}), features});

  const std::vector<Value> inputs{Tensor::zeros(DType::float32, {1, 8, 34, 34}),
                                  Tensor::zeros(DType::float32, {1, 8, 3, 3})};
  Value output;
  expect_steady_runs_do_not_allocate([&] { graph.run(inputs, output); });
  EXPECT_EQ(output.shape(), (Shape{1, 1, 32, 32}));
}

}  // namespace
}  // namespace onnxrun
