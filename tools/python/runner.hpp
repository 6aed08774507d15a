#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <memory>
#include <vector>

#include "onnxrun/session.hpp"

namespace onnxrun::python {

namespace nb = nanobind;

/// Stops the runs that it is passed to. The GIL guards it.
struct Terminator {
  void set(bool value) {
    is_set = value;
    for (std::atomic<bool>* flag : running) *flag = value;
  }

  bool is_set = false;
  /// The cancellation flags of the runs in progress.
  std::vector<std::atomic<bool>*> running;
};

/// Runs a model for any number of Python threads. A Session takes one caller at a time, so each
/// call borrows an idle one, or makes another. The GIL guards this object.
class Runner {
 public:
  Runner(Model model, const SessionOptions& options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  nb::list run(nb::handle output_names, nb::handle input_feed, Terminator* terminator);
  void reset_state();
  std::vector<NodeProfile> profile();

 private:
  struct Lane {
    Lane(const Model& model, SessionOptions options);

    std::atomic<bool> cancel = false;
    Session session;
    bool busy = false;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    std::vector<nb::object> keep_alive;
  };
  class Lease;

  Lane& idle_lane();
  void read_inputs(nb::handle input_feed, Lane& lane) const;
  nb::list collect(nb::handle output_names, Lane& lane) const;

  Model model_;
  SessionOptions options_;
  nb::dict input_positions_;
  nb::dict output_positions_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace onnxrun::python
