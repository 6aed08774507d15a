#include "runtime/executor/interruption.hpp"

#include "runtime/base/fail.hpp"

namespace onnxrun {

void Interruption::check_causes() const {
  require(cancel_ == nullptr || !cancel_->load(), "the run was cancelled");
  require(timeout_.count() <= 0 || std::chrono::steady_clock::now() - start_ <= timeout_,
          "the run exceeded its timeout of {} s", timeout_.count());
}

}  // namespace onnxrun
