#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <memory>
#include <vector>

#include "onnxrun/runner.hpp"
#include "trace.hpp"

namespace onnxrun::python {

namespace nb = nanobind;

/// The part of the package's RunOptions that has an effect.
struct CallOptions {
  std::atomic<bool> terminate = false;
  /// The parameters of adapters, by the input that each feeds.
  nb::dict added_inputs;
};

/// Notes which thread Python runs signal handlers on, now and after every fork.
void find_main_thread();

/// A Runner that takes and gives Python objects. The GIL guards it, and is released during a run.
class ObjectRunner {
 public:
  /// `trace` may be null.
  ObjectRunner(const Model& model, SessionOptions options, std::shared_ptr<Trace> trace);

  nb::list run(nb::handle output_names, nb::handle input_feed, CallOptions* given) {
    return run_into(output_names, input_feed, nb::none(), given);
  }
  /// `targets` is None, or maps some output names to the arrays that must receive them. The entries
  /// of these among the results are None.
  nb::list run_into(nb::handle output_names, nb::handle input_feed, nb::handle targets,
                    CallOptions* given);
  void reset_state() { runner_.reset_state(); }
  std::vector<NodeProfile> profile() { return runner_.profile(); }

 private:
  /// The lists of one call, kept for the next so that a steady run need not allocate them.
  struct Call {
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    std::vector<size_t> wanted;
    std::vector<nb::object> keep_alive;
  };

  std::unique_ptr<Call> idle_call();
  void read_inputs(nb::handle input_feed, Call& call) const;
  void compute(Call& call, CallOptions* given);
  static nb::list collect(Call& call);

  std::shared_ptr<Trace> trace_;
  Runner runner_;
  nb::dict input_positions_;
  nb::dict output_positions_;
  std::vector<std::unique_ptr<Call>> idle_calls_;
};

}  // namespace onnxrun::python
