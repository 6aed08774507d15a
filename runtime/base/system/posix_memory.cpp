// Memory on Linux and macOS.

#include <sys/mman.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

// Older C libraries lack the name. A kernel before 5.14 refuses the advice, which does no harm.
#if defined(__linux__) && !defined(MADV_POPULATE_WRITE)
#define MADV_POPULATE_WRITE 23
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>

#include "runtime/base/buffer.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

// A huge page costs less to map than a few dozen small ones, so one that is mostly used is taken.
size_t mapped_length(size_t bytes) {
  if (bytes % kHugePage >= kHugePage / 4 * 3) return round_up(bytes, kHugePage);
  return bytes < kHugePage ? bytes : round_up(bytes, page_size());
}

// One call for all the pages of a fresh block costs less than a fault for each.
void map_ahead([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  constexpr size_t kWorthACall = size_t{64} << 10;
  if (bytes < kWorthACall) return;
  const size_t head = -reinterpret_cast<uintptr_t>(memory) % page_size();
  std::byte* first = static_cast<std::byte*>(memory) + head;
  // A block that is being reused has its pages, and walking them would be wasted.
  unsigned char resident = 0;
  const size_t length = (bytes - head) / page_size() * page_size();
  if (mincore(first + length - page_size(), 1, &resident) == 0 && resident == 0) {
    madvise(first, length, MADV_POPULATE_WRITE);
  }
#endif
}

void advise_pages([[maybe_unused]] std::span<std::byte> pages, [[maybe_unused]] bool huge) {
#ifdef MADV_HUGEPAGE
  madvise(pages.data(), pages.size(), huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

}  // namespace

// A caller that drops each result before the next run would have the system map and zero the same
// memory every time. So a few freed mappings are kept, each with its length in its first word.
constexpr size_t kLongestSpare = size_t{32} << 20;
static std::array<std::atomic<size_t*>, 4> spare_mappings;

static void unmap_spares() {
  for (std::atomic<size_t*>& slot : spare_mappings) {
    if (size_t* spare = slot.exchange(nullptr)) munmap(spare, *spare);
  }
}

// Returns a spare mapping of this length, or else unmaps them all, so that they add to no peak.
static void* reuse_mapping(size_t length) {
  for (std::atomic<size_t*>& slot : spare_mappings) {
    size_t* spare = slot.exchange(nullptr);
    if (spare != nullptr && *spare == length) return spare;
    if (spare != nullptr && (spare = slot.exchange(spare)) != nullptr) munmap(spare, *spare);
  }
  unmap_spares();
  return nullptr;
}

static bool keep_mapping(void* memory, size_t length) {
  if (length > kLongestSpare) return false;
  size_t* const spare = new (memory) size_t(length);
  return std::ranges::any_of(spare_mappings, [spare](std::atomic<size_t*>& slot) {
    size_t* vacant = nullptr;
    return slot.compare_exchange_strong(vacant, spare);
  });
}

void* allocate_memory(size_t bytes) {
  const size_t length = mapped_length(bytes);
  if (length < kHugePage) {
    void* memory = ::operator new (bytes, std::align_val_t{kAlignment}, std::nothrow);
    if (memory != nullptr) map_ahead(memory, bytes);
    return memory;
  }
  if (void* spare = reuse_mapping(length)) return spare;
  std::byte* memory = reserve_pages(length).data();
  if (memory == nullptr) return nullptr;
  advise_pages({memory, length}, /*huge=*/true);
  map_ahead(memory + length / kHugePage * kHugePage, length % kHugePage);
  return memory;
}

void free_memory(void* memory, size_t bytes) {
  const size_t length = mapped_length(bytes);
  if (length < kHugePage) {
    ::operator delete (memory, std::align_val_t{kAlignment});
  } else if (!keep_mapping(memory, length)) {
    munmap(memory, length);
  }
}

size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Only aligned stretches become huge pages, so this maps more than is needed and trims both ends.
std::span<std::byte> reserve_pages(size_t bytes) {
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return {};
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(memory + bytes, kHugePage - head);
  return {memory, bytes};
}

std::chrono::nanoseconds fill_pages(std::span<std::byte> pages, bool huge) {
  const auto cpu_time = [] {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  };
  unmap_spares();
  const auto start = cpu_time();
  advise_pages(pages, huge);
  map_ahead(pages.data(), pages.size());
  if (!huge) advise_pages(pages, /*huge=*/true);
  return cpu_time() - start;
}

void release_pages(std::span<std::byte> pages) { munmap(pages.data(), pages.size()); }

void release_spare_memory() {
  unmap_spares();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace onnxrun
