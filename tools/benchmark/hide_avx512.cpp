// Preloaded, this makes the CPU look like a laptop's: AVX2 without AVX-512, AMX or VNNI. The peers'
// own switches reach only some of their kernels. Linux can make the instruction CPUID fault, and
// the handler answers in its place.

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool allow_cpuid(bool allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0;
}

void answer_cpuid(int /*signal*/, siginfo_t* /*info*/, void* context) {
  constexpr unsigned char kCpuid[] = {0x0f, 0xa2};
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (std::memcmp(reinterpret_cast<void*>(registers[REG_RIP]), kCpuid, sizeof kCpuid) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(false);
  // Leaf 7 has all that came with AVX2 or after it.
  if (leaf == 7) {
    b &= subleaf == 0 ? bit_AVX2 | bit_BMI | bit_BMI2 : 0;
    a = c = d = 0;
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += sizeof kCpuid;
}

[[gnu::constructor]] void hide_avx512() {
  struct sigaction action {};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (!allow_cpuid(false)) {
    std::perror("this system cannot hide AVX-512");
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace
