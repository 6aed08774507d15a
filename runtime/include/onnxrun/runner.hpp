#pragma once

#include "onnxrun/session.hpp"

namespace onnxrun {

/// Runs a model for any number of threads at once. Each call borrows an idle Session, or makes
/// another, and a lone caller takes no lock. A forked child may go on using it.
///
/// The options hold for all callers together: they share one pool of threads and one `max_memory`.
/// A run that finds the memory taken by others waits for them to end, and fails only if it does not
/// fit alone. An `observer` may be called from several threads at once. With `state` there is one
/// stream, so a call that overlaps another fails.
class ONNXRUN_API Runner {
 public:
  explicit Runner(const Model& model, const SessionOptions& options = {});
  Runner(Runner&& other) noexcept;
  Runner& operator=(Runner&& other) noexcept;
  ~Runner();

  const Model& model() const;

  // These are as in Session.
  Outputs run(std::span<const NamedValue> inputs, const RunOptions& options = {});
  Outputs run(std::initializer_list<NamedValue> inputs, const RunOptions& options = {}) {
    return run(std::span(inputs.begin(), inputs.size()), options);
  }
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {});
  void reset_state();
  /// Totals over all callers. Those of a Session that is running now come with a later call.
  std::vector<NodeProfile> profile();

 private:
  class Lanes;
  std::unique_ptr<Lanes> lanes_;
};

}  // namespace onnxrun
