// Many callers of one model, and what each may choose for its run.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <latch>
#include <thread>

#include "runtime/base/fork.hpp"
#include "tests/support/model_files.hpp"

namespace onnxrun {
namespace {

Tensor filled(int64_t size, float value) {
  Tensor tensor(DType::float32, {size});
  std::ranges::fill(tensor.data<float>(), value);
  return tensor;
}

bool is_filled(const Value& value, size_t size, float with) {
  return value.tensor().size() == size && std::ranges::count(value.data<float>(), with) == size;
}

template <class Work>
std::optional<ErrorCode> code_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int thread = 0; thread < count; ++thread) threads.emplace_back(work, thread);
}

/// The operator "Hook" hands its input on, after calling `hook`.
LoadOptions with_hook(const std::function<void()>& hook) {
  const Compute compute = [hook](std::span<const Value> inputs) {
    hook();
    return std::vector{inputs[0]};
  };
  return {.custom_operators = {
              {.name = "Hook", .create = [compute](auto) { return Compute(compute); }}}};
}

const std::string kNeg = input("x") + node("Neg", {"x"}, "y") + output("y");
const std::string kHooked = input("x") + node("Neg", {"x"}, "a") + node("Hook", {"a"}, "b") +
                            node("ReduceMax", {"b"}, "y") + output("y");

TEST(Runner, ThreadsShareRunnersThatShareAPool) {
  const SessionOptions options{.profile = true, .pool = make_thread_pool(3)};
  std::array runners{Runner(load(kNeg), options), Runner(load(kNeg), options)};
  on_threads(6, [&](int thread) {
    for (int64_t size = 1; size <= 400'000; size += 10'000) {
      const auto x = static_cast<float>(thread);
      EXPECT_TRUE(is_filled(runners[thread % 2].run({{"x", filled(size, x)}})["y"], size, -x));
    }
  });
  const std::vector<NodeProfile> nodes = runners[0].profile();
  ASSERT_EQ(nodes.size(), 1);
  EXPECT_EQ(nodes[0].calls, 3 * 40);
}

TEST(Runner, ThreadsTakeTurnsWhenTheMemoryHoldsOnlyOne) {
  constexpr int64_t kSize = 1 << 18;
  std::atomic<int> inside = 0;
  std::atomic<int> most = 0;
  const auto linger = [&] {
    most = std::max<int>(most, ++inside);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    --inside;
  };
  // A run holds two such tensors, and is in the hook with one.
  Runner runner(load(kHooked, with_hook(linger)), {.threads = 1, .max_memory = kSize * 4 * 5 / 2});
  const Tensor x = filled(kSize, 3);
  on_threads(8, [&](int) {
    for (int repeat = 0; repeat < 5; ++repeat) {
      EXPECT_TRUE(is_filled(runner.run({{"x", x}})["y"], 1, -3));
    }
  });
  EXPECT_LE(most, 2);
  const Tensor huge = filled(3 * kSize, 3);
  EXPECT_EQ(code_of([&] { runner.run({{"x", huge}}); }), ErrorCode::out_of_memory);
  EXPECT_TRUE(is_filled(runner.run({{"x", x}})["y"], 1, -3));
}

TEST(Runner, ComputesOnlyWhatIsAskedFor) {
  int hooked = 0;
  Runner runner(load(kHooked + output("a") + node("Abs", {"x"}, "z") + output("z"),
                     with_hook([&] { ++hooked; })));
  const std::vector<std::vector<size_t>> choices{{2}, {1}, {0}, {}, {2, 1}, {0}, {1}, {}};
  float x = 0;
  for (const int64_t size : {5, 5, 300, 2}) {
    for (const std::vector<size_t>& choice : choices) {
      hooked = 0;
      const Outputs results = runner.run({{"x", filled(size, ++x)}}, {.outputs = choice});
      const auto asked = [&](size_t i) { return choice.empty() || std::ranges::count(choice, i); };
      EXPECT_EQ(hooked, asked(0));
      EXPECT_TRUE(asked(0) ? is_filled(results[0], 1, -x) : !results[0].has_value());
      EXPECT_TRUE(asked(1) ? is_filled(results[1], size, -x) : !results[1].has_value());
      EXPECT_TRUE(asked(2) ? is_filled(results[2], size, x) : !results[2].has_value());
    }
  }
}

TEST(Runner, AdvancesItsStateWhateverIsAskedFor) {
  Runner runner(load(input("s") + node("Add", {"s", "s"}, "next") + node("Neg", {"s"}, "y") +
                     output("next") + output("y")),
                {.state = {{"next", "s"}}});
  const std::array<size_t, 1> only_y{1};
  runner.run({{"s", filled(2, 1)}}, {.outputs = only_y});
  EXPECT_TRUE(is_filled(runner.run({}, RunOptions{.outputs = only_y})["y"], 2, -2));
}

TEST(Runner, AFlagCancelsOnlyItsOwnRun) {
  std::atomic<bool> cancel = false;
  Runner runner(load(kHooked, with_hook([&] { cancel = true; })));
  const std::vector<NamedValue> feed{{"x", filled(4, 1)}};
  EXPECT_EQ(code_of([&] { runner.run(feed, {.cancel = &cancel}); }), ErrorCode::cancelled);
  EXPECT_TRUE(is_filled(runner.run(feed)["y"], 1, -1));
}

TEST(Runner, AForkedChildLeavesARunInProgressBehind) {
  constexpr int64_t kSize = 1 << 18;
  std::latch entered(1);
  std::latch forked(1);
  const pid_t parent = getpid();
  const auto wait_for_fork = [&] {
    if (getpid() != parent) return;
    entered.count_down();
    forked.wait();
  };
  Runner runner(load(kHooked, with_hook(wait_for_fork)), {.max_memory = kSize * 4 * 5 / 2});
  const std::vector<NamedValue> feed{{"x", filled(kSize, 1)}};
  const std::jthread caller([&] { runner.run(feed); });
  entered.wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(is_filled(runner.run(feed)["y"], 1, -1) ? 0 : 1);
  }
  forked.count_down();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ForkGuard, ForkWaitsForIt) {
  std::latch guarded(1);
  std::atomic<bool> finished = false;
  const std::jthread holder([&] {
    const ForkGuard no_fork;
    guarded.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    finished = true;
  });
  guarded.wait();
  const pid_t child = fork();
  if (child == 0) {
    const ForkGuard no_fork;
    _exit(finished ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ErrorCode, SaysWhatWentWrongThroughEveryLayerOfContext) {
  using enum ErrorCode;
  const std::string garbage = "not a model";
  EXPECT_EQ(code_of([] { Model::load("absent.onnx"); }), no_such_file);
  EXPECT_EQ(code_of([&] { Model::load(std::as_bytes(std::span(garbage))); }), invalid_protobuf);
  EXPECT_EQ(code_of([] { load(input("x") + node("Neg", {"q"}, "y") + output("y")); }),
            invalid_model);
  EXPECT_EQ(code_of([] { load(input("x") + node("Nope", {"x"}, "y") + output("y")); }),
            not_implemented);
  EXPECT_EQ(code_of([] { load(kNeg, {.outputs = {"q"}}); }), invalid_argument);
  EXPECT_EQ(code_of([] { load(kNeg + initializer("w", filled(999, 0)), {.max_memory = 99}); }),
            out_of_memory);

  const std::vector<NamedValue> feed{{"x", filled(999, 1)}};
  const auto code_in_hook = [&](const std::function<void()>& hook, const SessionOptions& options) {
    return code_of([&] { Runner(load(kHooked, with_hook(hook)), options).run(feed); });
  };
  const auto sleep = [] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
  EXPECT_EQ(code_in_hook([] { throw std::domain_error("no"); }, {}), failed);
  EXPECT_EQ(code_in_hook([] { throw Error(no_such_file, "no"); }, {}), no_such_file);
  EXPECT_EQ(code_in_hook([] { throw std::bad_alloc(); }, {}), out_of_memory);
  EXPECT_EQ(code_in_hook(sleep, {.max_memory = 99}), out_of_memory);
  EXPECT_EQ(code_in_hook(sleep, {.timeout = std::chrono::milliseconds(1)}), timed_out);

  Runner runner(load(kNeg));
  const std::array<size_t, 1> beyond{1};
  EXPECT_EQ(code_of([&] { runner.run({{"q", filled(1, 1)}}); }), invalid_argument);
  EXPECT_EQ(code_of([&] { runner.run(feed, {.outputs = beyond}); }), invalid_argument);
}

}  // namespace
}  // namespace onnxrun
