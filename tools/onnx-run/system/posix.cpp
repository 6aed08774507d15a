#include <unistd.h>

#include <csignal>

#include "system.hpp"

namespace onnxrun::cli {

void prepare_process() {
  // A file that outgrows its limit is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool errors_go_to_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace onnxrun::cli
