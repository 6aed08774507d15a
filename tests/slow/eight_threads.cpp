// Runs each test case that the arguments name in eight Sessions at once, all on one Model.

#include <iostream>
#include <latch>
#include <thread>

#include "formats/data_set.hpp"
#include "onnxrun/extras.hpp"
#include "onnxrun/onnxrun.hpp"

namespace onnxrun::cli {
namespace {

constexpr int kThreads = 8;

void race(const std::filesystem::path& folder) {
  const Model model = Model::load(folder / "model.onnx", {.custom_operators = extra_operators()});
  const std::vector<NamedValue> inputs = read_data_set(folder / "test_data_set_0", model.inputs());
  std::latch start(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      Session session(model, {.threads = 1 + thread % 2});
      start.arrive_and_wait();
      session.run(inputs);
      session.run(inputs);
    });
  }
}

}  // namespace
}  // namespace onnxrun::cli

int main(int argc, char** argv) try {
  for (const char* folder : std::span(argv + 1, argv + argc)) onnxrun::cli::race(folder);
  std::cout << argc - 1 << " cases ran\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
