#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnxrun/session.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// The inputs that a command line gives or asks to have generated.
class Inputs {
 public:
  Inputs(const Model& model, const Options& options);

  /// Runs the session on them. An error also names the sizes that were guessed.
  void feed(Session& session, std::span<Value> outputs) const;

 private:
  void add(const NamedValue& named);
  void generate_missing(const Options& options);

  std::span<const ValueInfo> declared_;
  std::vector<Value> values_;
  std::vector<bool> given_;
  std::string guesses_;
};

/// Runs a model on the inputs of the command line.
std::vector<NamedValue> run_once(const Model& model, const Options& options);

}  // namespace onnxrun::cli
