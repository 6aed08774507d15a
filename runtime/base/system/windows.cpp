// The whole port to Windows.

#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <algorithm>
#include <bit>
#include <random>
#include <system_error>
#include <utility>
#include <vector>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/paths.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

using Handle = std::unique_ptr<void, decltype([](HANDLE handle) { CloseHandle(handle); })>;

std::string last_error() {
  const auto code = static_cast<int>(GetLastError());
  // The system's own text is in the user's code page, which need not be UTF-8.
  const std::error_condition portable = std::system_category().default_error_condition(code);
  if (portable.category() == std::generic_category()) return portable.message();
  return fmt::format("Windows error {}", code);
}

size_t cache_bytes(int level, size_t typical) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof parts[0]);
  if (GetLogicalProcessorInformation(parts.data(), &bytes) == 0) return typical;
  for (const auto& part : parts) {
    if (part.Relationship == RelationCache && part.Cache.Level == level && part.Cache.Size > 0) {
      return part.Cache.Size;
    }
  }
  return typical;
}

// The view keeps the file open by itself.
const std::byte* map_whole(HANDLE file) {
  const Handle mapping(CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (!mapping) return nullptr;
  return static_cast<const std::byte*>(MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0));
}

}  // namespace

size_t available_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  // The masks are for one group of 64 processors.
  const size_t cpus =
      allowed != present ? std::popcount(allowed) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return std::max<size_t>(cpus, 1);
}

size_t available_memory() {
  return computed_once([] {
    MEMORYSTATUSEX status{.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) != 0 ? size_t{status.ullTotalPhys} : SIZE_MAX;
  });
}

size_t last_level_cache_bytes() {
  return computed_once([] { return cache_bytes(3, size_t{8} << 20); });
}

size_t level2_cache_bytes() {
  return computed_once(
      [] { return std::min(cache_bytes(2, size_t{1} << 20), kLargestLevel2Cache); });
}

size_t file_size_limit() { return SIZE_MAX; }

std::chrono::milliseconds coarse_time() { return std::chrono::milliseconds(GetTickCount64()); }

bool watch_forks(void (* /*before*/)(), void (* /*after_in_parent*/)(),
                 void (* /*after_in_child*/)()) {
  return true;
}

void* allocate_memory(size_t bytes) {
  return ::operator new (bytes, std::align_val_t{kAlignment}, std::nothrow);
}

void free_memory(void* memory, size_t /*bytes*/) {
  ::operator delete (memory, std::align_val_t{kAlignment});
}

void release_spare_memory() { HeapCompact(GetProcessHeap(), 0); }

size_t page_size() { return 4096; }

// Huge pages need a privilege that ordinary accounts lack, so nothing is ever reserved.
std::span<std::byte> reserve_pages(size_t /*bytes*/) { return {}; }
std::chrono::nanoseconds fill_pages(std::span<std::byte> /*pages*/, bool /*huge*/) { return {}; }
void release_pages(std::span<std::byte> /*pages*/) {}

std::FILE* create_file(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? nullptr : _wfopen(path.c_str(), L"wb");
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  require(!std::filesystem::is_directory(path, error), ErrorCode::no_such_file,
          "{} is a folder, not a file", to_utf8(path));
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE opened =
      CreateFileW(path.c_str(), GENERIC_READ, kShared, nullptr, OPEN_EXISTING, 0, nullptr);
  if (opened == INVALID_HANDLE_VALUE) {
    const std::string cause = last_error();
    fail(ErrorCode::no_such_file, "cannot open {}: {}", to_utf8(path), cause);
  }
  const Handle file(opened);
  LARGE_INTEGER size{};
  require(GetFileType(opened) == FILE_TYPE_DISK && GetFileSizeEx(opened, &size) != 0,
          ErrorCode::no_such_file, "{} is not a regular file", to_utf8(path));
  if (size.QuadPart == 0) return;
  const std::byte* mapped = map_whole(opened);
  if (mapped == nullptr) {
    const std::string cause = last_error();
    fail("cannot read {}: {}", to_utf8(path), cause);
  }
  bytes_ = {mapped, static_cast<size_t>(size.QuadPart)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::evict(std::span<const std::byte> part) {
  VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
}

// Only 32 bits of a handle count, and the invalid one is -1, so it can stand for a descriptor.
TemporaryFile::TemporaryFile(size_t bytes) : bytes_(bytes) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error || std::filesystem::space(folder, error).available / 4 < bytes || error) return;
  const auto path = folder / fmt::format("onnxrun-{:08x}", std::random_device()());
  HANDLE file = CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_DELETE, nullptr,
                            CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  descriptor_ = HandleToLong(file);
  const LARGE_INTEGER end{.QuadPart = static_cast<LONGLONG>(bytes)};
  if (SetFilePointerEx(file, end, nullptr, FILE_BEGIN) == 0 || SetEndOfFile(file) == 0) discard();
}

void TemporaryFile::discard() {
  if (descriptor_ >= 0) CloseHandle(LongToHandle(std::exchange(descriptor_, -1)));
}

void TemporaryFile::write(size_t offset, std::span<const std::byte> bytes) {
  while (descriptor_ >= 0 && !bytes.empty()) {
    OVERLAPPED position{};
    position.Offset = static_cast<DWORD>(offset);
    position.OffsetHigh = static_cast<DWORD>(offset >> 32);
    const auto piece = static_cast<DWORD>(std::min(bytes.size(), size_t{1} << 30));
    DWORD written = 0;
    WriteFile(LongToHandle(descriptor_), bytes.data(), piece, &written, &position);
    if (written != piece) discard();
    offset += piece;
    bytes = bytes.subspan(piece);
  }
}

std::shared_ptr<const MappedFile> TemporaryFile::map() const {
  const std::byte* mapped = descriptor_ < 0 ? nullptr : map_whole(LongToHandle(descriptor_));
  if (mapped == nullptr) return nullptr;
  return std::shared_ptr<const MappedFile>(new MappedFile(std::span(mapped, bytes_)));
}

}  // namespace onnxrun
