#include "watchdog.hpp"

#include <algorithm>
#include <cstdlib>

#include "text.hpp"

namespace onnxrun::cli {

Watchdog::Watchdog(double timeout_seconds) {
  if (timeout_seconds <= 0) return;
  watching_ =
      std::async(std::launch::async, [timeout_seconds, dismissed = dismissed_.get_future()] {
        constexpr double kLongestWait = 1e9;  // Much more would overflow the clock.
        const std::chrono::duration<double> patience(std::min(timeout_seconds + 1, kLongestWait));
        if (dismissed.wait_for(patience) == std::future_status::ready) return;
        tell("error", fmt::format("the run exceeded its timeout of {} s", timeout_seconds));
        std::_Exit(1);
      });
}

}  // namespace onnxrun::cli
