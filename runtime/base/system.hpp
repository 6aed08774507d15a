#pragma once

// Everything that the library asks of the operating system. A port adds its files to system/.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace onnxrun {

/// The CPUs that this process's affinity and cgroup allow.
size_t available_cpus();
/// The machine's memory, or the cgroup's limit if that is lower.
size_t available_memory();
/// The size of the largest data cache.
size_t last_level_cache_bytes();
/// The size of one core's second-level cache, or of its share in one that a cluster has in common.
size_t level2_cache_bytes();
/// No core has more than this to itself.
inline constexpr size_t kLargestLevel2Cache = size_t{2} << 20;
/// The size beyond which writing a file would get the process killed.
size_t file_size_limit();
/// A monotonic clock that is cheap to read, and ticks every few milliseconds.
std::chrono::milliseconds coarse_time();
/// Has fork() call these from now on. False if the system refuses.
bool watch_forks(void (*before)(), void (*after_in_parent)(), void (*after_in_child)());

/// Memory aligned to a cache line, or null. Large blocks get huge pages where the system has them.
void* allocate_memory(size_t bytes);
void free_memory(void* memory, size_t bytes);
/// Gives the system the freed memory that is being kept for reuse.
void release_spare_memory();

inline constexpr size_t kHugePage = size_t{2} << 20;
size_t page_size();
/// Addresses that start on a huge page, and take no memory yet. Empty if the system refuses.
std::span<std::byte> reserve_pages(size_t bytes);
/// Supplies a huge page's worth of them with memory, and returns the CPU time that this took. The
/// system may join small pages into a huge one later.
std::chrono::nanoseconds fill_pages(std::span<std::byte> pages, bool huge);
/// Takes any whole small pages of a reservation.
void release_pages(std::span<std::byte> pages);

/// Opens a new file for writing bytes. Null if it exists, or if the system refuses.
std::FILE* create_file(const std::filesystem::path& path);

/// A file's bytes, read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Takes a part out of the process's resident memory. It can still be read.
  static void evict(std::span<const std::byte> part);

 private:
  friend class TemporaryFile;
  explicit MappedFile(std::span<const std::byte> mapped) : bytes_(mapped) {}

  std::span<const std::byte> bytes_;
};

/// A file without a name, which lasts as long as it is mapped.
class TemporaryFile {
 public:
  explicit TemporaryFile(size_t bytes);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { discard(); }

  void write(size_t offset, std::span<const std::byte> bytes);
  /// Null if there was no place with ample room for the file, or if a write has failed.
  std::shared_ptr<const MappedFile> map() const;

 private:
  void discard();

  size_t bytes_;
  int descriptor_ = -1;
};

}  // namespace onnxrun
