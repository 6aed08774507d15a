#include "runtime/base/system.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <utility>

#include "runtime/base/buffer.hpp"
#include "runtime/base/cgroups.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"

namespace onnxrun {
namespace {

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const char* path) : number_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

std::string read_small_file(const std::string& path) {
  const Descriptor file(path.c_str());
  std::array<char, 4096> text{};
  const ssize_t length = file.number() < 0 ? 0 : read(file.number(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))};
}

Cgroups own_cgroups() { return Cgroups(read_small_file); }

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

}  // namespace

size_t available_cpus() {
  const double quota = computed_once([] { return own_cgroups().cpus(); });
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const auto cpus =
      static_cast<double>(known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
  return static_cast<size_t>(std::max(1.0, std::min(cpus, std::ceil(quota))));
}

size_t available_memory() {
  return computed_once([] {
    const double installed =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(page_size());
    return static_cast<size_t>(std::min(installed, own_cgroups().memory()));
  });
}

size_t file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

static size_t cache_bytes(int level, size_t typical_kilobytes) {
  const std::string path = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", level);
  const size_t kilobytes = std::strtoul(read_small_file(path.c_str()).c_str(), nullptr, 10);
  return (kilobytes > 0 ? kilobytes : typical_kilobytes) << 10;
}

size_t last_level_cache_bytes() {
  return computed_once([] { return cache_bytes(3, 8 << 10); });
}

size_t level2_cache_bytes() {
  // No core has more than this to itself.
  constexpr size_t kMostBytes = 2 << 20;
  return computed_once([] { return std::min(cache_bytes(2, 1 << 10), size_t{kMostBytes}); });
}

std::chrono::milliseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::milliseconds(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

bool watch_forks(void (*before)(), void (*after_in_parent)(), void (*after_in_child)()) {
  return pthread_atfork(before, after_in_parent, after_in_child) == 0;
}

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
  madvise(memory, length, MADV_HUGEPAGE);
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
  madvise(pages.data(), pages.size(), huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  map_ahead(pages.data(), pages.size());
  if (!huge) madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
  return cpu_time() - start;
}

void release_pages(std::span<std::byte> pages) { munmap(pages.data(), pages.size()); }

void release_spare_memory() {
  unmap_spares();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(path.c_str());
  struct stat status {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail(ErrorCode::no_such_file, "cannot open {}: {}", path.native(), std::strerror(errno));
  }
  require(S_ISREG(status.st_mode), ErrorCode::no_such_file, "{} is {}", path.native(),
          S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (mapped == MAP_FAILED) fail("cannot read {}: {}", path.native(), std::strerror(errno));
  bytes_ = {static_cast<const std::byte*>(mapped), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict(std::span<const std::byte> part) {
  const size_t head = reinterpret_cast<uintptr_t>(part.data()) % page_size();
  madvise(const_cast<std::byte*>(part.data()) - head, head + part.size(), MADV_DONTNEED);
}

TemporaryFile::TemporaryFile(size_t bytes) : bytes_(bytes) {
  // Unlike /tmp, /var/tmp is seldom held in memory.
  for (const char* folder : std::array<const char*, 3>{std::getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
    if (folder == nullptr || bytes > file_size_limit()) continue;
    std::error_code error;
    if (std::filesystem::space(folder, error).available / 4 < bytes || error) continue;
    std::string path = std::string(folder) + "/onnxrun-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) continue;
    unlink(path.c_str());
    if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) discard();
    return;
  }
}

void TemporaryFile::discard() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void TemporaryFile::write(size_t offset, std::span<const std::byte> bytes) {
  const auto position = static_cast<off_t>(offset);
  if (descriptor_ >= 0 &&
      pwrite(descriptor_, bytes.data(), bytes.size(), position) != std::ssize(bytes)) {
    discard();
  }
}

std::shared_ptr<const MappedFile> TemporaryFile::map() const {
  if (descriptor_ < 0) return nullptr;
  void* mapped = mmap(nullptr, bytes_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::span bytes(static_cast<const std::byte*>(mapped), bytes_);
  return std::shared_ptr<const MappedFile>(new MappedFile(bytes));
}

}  // namespace onnxrun
