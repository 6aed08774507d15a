#include "runtime/base/seed.hpp"

#include <atomic>
#include <random>

#include "onnxrun/random.hpp"

namespace onnxrun {
namespace {

constinit std::atomic<bool> is_seeded = false;
constinit std::atomic<uint64_t> next_seed = 0;

}  // namespace

// Spreading the seeds keeps the second operator under seed 1 from repeating the first under seed 2.
void set_default_seed(int64_t seed) {
  next_seed = static_cast<uint64_t>(seed) * 0xD1342543DE82EF95;
  is_seeded = true;
}

uint64_t fresh_seed() {
  if (is_seeded) return next_seed++;
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace onnxrun
