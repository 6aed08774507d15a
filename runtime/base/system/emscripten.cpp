// WebAssembly has one block of memory that only grows, and neither pages, files nor processes.

#include <cstdlib>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/paths.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {

// The host starts the workers, so it names their number too.
size_t available_cpus() { return 1; }
// Of the 4 GB, one object may take half.
size_t available_memory() { return PTRDIFF_MAX; }
// There are no streaming stores to go around it.
size_t last_level_cache_bytes() { return SIZE_MAX; }
size_t level2_cache_bytes() { return kLargestLevel2Cache / 2; }
size_t file_size_limit() { return 0; }

std::chrono::milliseconds coarse_time() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(steady_clock::now().time_since_epoch());
}

bool watch_forks(void (*)(), void (*)(), void (*)()) { return true; }

void* allocate_memory(size_t bytes) { return std::aligned_alloc(kAlignment, bytes); }
void free_memory(void* memory, size_t) { std::free(memory); }
void release_spare_memory() {}

size_t page_size() { return size_t{64} << 10; }
std::span<std::byte> reserve_pages(size_t) { return {}; }
std::chrono::nanoseconds fill_pages(std::span<std::byte>, bool) { return {}; }
void release_pages(std::span<std::byte>) {}

std::FILE* create_file(const std::filesystem::path&) { return nullptr; }

MappedFile::MappedFile(const std::filesystem::path& path) {
  fail(ErrorCode::no_such_file, "cannot open {}: WebAssembly has no files", to_utf8(path));
}
MappedFile::~MappedFile() = default;
void MappedFile::evict(std::span<const std::byte>) {}

TemporaryFile::TemporaryFile(size_t bytes) : bytes_(bytes) {}
void TemporaryFile::discard() {}
void TemporaryFile::write(size_t, std::span<const std::byte>) {}
std::shared_ptr<const MappedFile> TemporaryFile::map() const { return nullptr; }

}  // namespace onnxrun
