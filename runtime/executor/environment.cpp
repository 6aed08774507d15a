#include "runtime/executor/environment.hpp"

#include "runtime/base/system.hpp"

namespace onnxrun {

void Environment::free_idle_memory() {
  if (!arena.has_been_idle(workspace.scratch)) return;
  free_memory();
  release_spare_memory();
}

void Environment::free_memory() {
  arena.free_memory();
  workspace.scratch = Buffer();
  weights.drop_unused();
}

}  // namespace onnxrun
