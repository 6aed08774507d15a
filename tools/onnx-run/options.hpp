#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace onnxrun::cli {

struct InputOptions {
  /// The arguments of -i.
  std::vector<std::string> given;
  std::string data_folder;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  uint64_t seed = 0;
  bool fill = false;
};

struct RunOptions {
  int threads = 0;
  bool no_optimize = false;
  uint64_t max_memory = 0;
  double timeout = 0;
  std::string precision;
  std::string cache;
  bool verbose = false;
};

/// The command line. Each command reads its own part.
struct Options {
  /// Models, or for `test` folders.
  std::vector<std::string> paths;
  InputOptions inputs;
  RunOptions run;
  bool json = false;
  std::optional<double> rtol;
  std::optional<double> atol;

  std::vector<std::string> outputs;
  std::string save;
  std::string format = "npy";
  std::string expect;

  std::string filter;
  std::string exclude;
  std::string junit;

  double seconds = 1;
  bool profile = false;
  std::string trace;

  bool optimized = false;
  bool dot = false;
};

}  // namespace onnxrun::cli
