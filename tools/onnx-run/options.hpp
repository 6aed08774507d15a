#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onnxrun/session.hpp"

namespace onnxrun::cli {

struct ImageOptions {
  bool operator==(const ImageOptions&) const = default;

  std::optional<double> scale;
  std::vector<double> mean;
  std::vector<double> deviation;
  std::string channels;
  std::string layout;
  std::string fit;
  /// The length of the shorter side, or 0.
  int64_t resize = 0;
  std::string interpolation;
  int64_t pad = 0;
};

struct SoundOptions {
  static constexpr int64_t kHighestRate = 10'000'000;
  bool operator==(const SoundOptions&) const = default;

  int64_t rate = 0;
  int64_t frame = 0;
  std::optional<int64_t> context;
};

struct InputOptions {
  /// The arguments of -i.
  std::vector<std::string> given;
  std::string data_folder;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes;
  uint64_t seed = 0;
  bool fill = false;
  ImageOptions image;
  SoundOptions sound;
};

struct RunOptions {
  int threads = 0;
  bool no_optimize = false;
  uint64_t max_memory = 0;
  double timeout = 0;
  std::string precision;
  std::string cache;
  bool verbose = false;
  std::vector<StatePair> state;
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
  /// How many classes to print, or 0.
  int64_t top = 0;
  std::string labels;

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
