#pragma once

// Where memory lies, and the allocators through which callers receive it.

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct OrtMemoryInfo {
  bool operator==(const OrtMemoryInfo&) const = default;

  /// Whether the CPU can read it, as it can a GPU's pinned memory.
  bool is_accessible() const {
    return device == OrtMemoryInfoDeviceType_CPU ||
           device_memory == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }

  std::string name = "Cpu";
  OrtAllocatorType allocator = OrtDeviceAllocator;
  OrtMemType memory = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
  int device_id = 0;
};

namespace onnxrun::ort_abi {

/// It lives as long as the library.
OrtAllocator& cpu_allocator();
const OrtMemoryInfo& cpu_memory();

const OrtMemoryInfo& info_of(const OrtAllocator& allocator);

struct Deallocate {
  void operator()(void* memory) const { allocator->Free(allocator, memory); }
  OrtAllocator* allocator;
};
template <class T>
using Allocated = std::unique_ptr<T[], Deallocate>;

/// Null for no bytes; throws if the allocator fails.
void* allocate_bytes(OrtAllocator& allocator, size_t bytes);

template <class T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some arrays are of pointers
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), Deallocate{&allocator}};
}

/// An array of what the unique_ptrs own. The caller then owns both; on failure, neither.
template <class Owner>
auto* hand_over(std::vector<Owner>& owners, OrtAllocator& allocator) {
  auto* array = allocate<typename Owner::pointer>(allocator, owners.size()).release();
  for (size_t i = 0; i < owners.size(); ++i) array[i] = owners[i].release();
  return array;
}

/// A null-terminated copy, for the caller to free.
char* copy_text(std::string_view text, OrtAllocator& allocator);

}  // namespace onnxrun::ort_abi
