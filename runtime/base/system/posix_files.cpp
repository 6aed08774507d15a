// Files and forks on Linux and macOS.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "runtime/base/fail.hpp"
#include "runtime/base/system.hpp"
#include "runtime/base/system/descriptor.hpp"

namespace onnxrun {

bool watch_forks(void (*before)(), void (*after_in_parent)(), void (*after_in_child)()) {
  return pthread_atfork(before, after_in_parent, after_in_child) == 0;
}

size_t file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

std::FILE* create_file(const std::filesystem::path& path) {
  return std::fopen(path.c_str(), "wbx");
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
