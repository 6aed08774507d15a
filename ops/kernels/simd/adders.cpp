#include "ops/kernels/simd/adders.hpp"

#include <cstdlib>

#include "ops/kernels/simd/targets.hpp"
#include "runtime/base/fork.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace onnxrun {
namespace {

// No feature bit tells, and a timing would make the results' last bits a matter of chance.
// Zen 3 has such adders too, but pairing is slower there.
bool is_zen5_or_later() {
#if defined(__x86_64__)
  constexpr unsigned kZen5Family = 0x1a;
  unsigned version = 0;
  unsigned vendor = 0;
  unsigned unused = 0;
  __get_cpuid(0, &unused, &vendor, &unused, &unused);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  return vendor == signature_AMD_ebx &&
         (version >> 8 & 0xf) + (version >> 20 & 0xff) >= kZen5Family;
#else
  return false;
#endif
}

}  // namespace

bool has_spare_adders() {
  return computed_once([] {
    const char* wish = std::getenv("ONNXRUN_PAIRING");
    return simd_level() != SimdLevel::baseline &&
           (wish != nullptr && *wish != '\0' ? *wish != '0' : is_zen5_or_later());
  });
}

}  // namespace onnxrun
