#include "values/memory.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "key_value_pairs.hpp"
#include "table.hpp"

namespace onnxrun::ort_abi {
namespace {

// What ONNX Runtime gives, and so what callers' own vector code may rely on.
constexpr std::align_val_t kAlignment{64};
// The API version in which allocators gained GetStats.
constexpr uint32_t kStatisticsSince = 23;

// The memories that CreateMemoryInfo knows by name. Programs describe them before they learn that
// there is no provider for them. The vendors are PCI's numbers.
struct NamedMemory {
  std::string_view name;
  OrtMemoryInfoDeviceType device;
  uint32_t vendor = 0;
  OrtDeviceMemoryType device_memory = OrtDeviceMemoryType_DEFAULT;
};
constexpr uint32_t kNvidia = 0x10DE, kAmd = 0x1002, kIntel = 0x8086, kMicrosoft = 0x1414;
constexpr auto kNamedMemories = std::to_array<NamedMemory>({
    {"Cpu", OrtMemoryInfoDeviceType_CPU},
    {"Cuda", OrtMemoryInfoDeviceType_GPU, kNvidia},
    {"CudaPinned", OrtMemoryInfoDeviceType_GPU, kNvidia, OrtDeviceMemoryType_HOST_ACCESSIBLE},
    {"Hip", OrtMemoryInfoDeviceType_GPU, kAmd},
    {"HipPinned", OrtMemoryInfoDeviceType_GPU, kAmd, OrtDeviceMemoryType_HOST_ACCESSIBLE},
    {"DML", OrtMemoryInfoDeviceType_GPU, kMicrosoft},
    {"OpenVINO_GPU", OrtMemoryInfoDeviceType_GPU, kIntel},
    {"OpenVINO_RT_NPU", OrtMemoryInfoDeviceType_NPU, kIntel},
});

void define_memory_info(OrtApi& api) {
  define<&OrtApi::CreateCpuMemoryInfo>(
      api, [](OrtAllocatorType allocator, OrtMemType memory, OrtMemoryInfo*& out) {
        out = new OrtMemoryInfo{.allocator = allocator, .memory = memory};
      });
  define<&OrtApi::CreateMemoryInfo>(api, [](std::string_view name, OrtAllocatorType allocator,
                                            int id, OrtMemType memory, OrtMemoryInfo*& out) {
    const auto known = std::ranges::find(kNamedMemories, name, &NamedMemory::name);
    require(known != kNamedMemories.end(), ORT_INVALID_ARGUMENT, "no memory is named \"{}\"", name);
    out = new OrtMemoryInfo{std::string(name),
                            allocator,
                            memory,
                            known->device,
                            known->device_memory,
                            known->vendor,
                            known->vendor != 0 ? id : 0};
  });
  define<&OrtApi::CreateMemoryInfo_V2>(
      api, [](std::string_view name, OrtMemoryInfoDeviceType device, uint32_t vendor, int32_t id,
              OrtDeviceMemoryType device_memory, size_t /*alignment*/, OrtAllocatorType allocator,
              OrtMemoryInfo*& out) {
        const OrtMemType memory =
            device_memory == OrtDeviceMemoryType_DEFAULT ? OrtMemTypeDefault : OrtMemTypeCPU;
        out = new OrtMemoryInfo{std::string(name), allocator, memory, device,
                                device_memory,     vendor,    id};
      });
  api.ReleaseMemoryInfo = destroy;

  using Info = const OrtMemoryInfo&;
  define<&OrtApi::CompareMemoryInfo>(api, [](Info a, Info b, int& out) { out = a == b ? 0 : -1; });
  define<&OrtApi::MemoryInfoGetName>(api,
                                     [](Info info, const char*& out) { out = info.name.c_str(); });
  define<&OrtApi::MemoryInfoGetId>(api, [](Info info, int& out) { out = info.device_id; });
  define<&OrtApi::MemoryInfoGetMemType>(api, [](Info info, OrtMemType& out) { out = info.memory; });
  define<&OrtApi::MemoryInfoGetType>(
      api, [](Info info, OrtAllocatorType& out) { out = info.allocator; });
  define<&OrtApi::MemoryInfoGetDeviceType>(
      api, [](Info info, OrtMemoryInfoDeviceType& out) { out = info.device; });
  define<&OrtApi::MemoryInfoGetDeviceMemType>(api, [](Info info) { return info.device_memory; });
  define<&OrtApi::MemoryInfoGetVendorId>(api, [](Info info) { return info.vendor; });
}

void define_allocators(OrtApi& api) {
  define<&OrtApi::GetAllocatorWithDefaultOptions>(
      api, [](OrtAllocator*& out) { out = &cpu_allocator(); });
  define<&OrtApi::AllocatorAlloc>(api, [](OrtAllocator& allocator, size_t bytes, void*& out) {
    out = allocate_bytes(allocator, bytes);
  });
  define<&OrtApi::AllocatorFree>(
      api, [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  define<&OrtApi::AllocatorGetInfo>(
      api,
      [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = &info_of(allocator); });
  define<&OrtApi::AllocatorGetStats>(
      api, [](const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
        if (allocator.version >= kStatisticsSince && allocator.GetStats != nullptr) {
          throw_if_failed(allocator.GetStats(&allocator, &out));
        } else {
          out = new OrtKeyValuePairs;
        }
      });
}

}  // namespace

const OrtMemoryInfo& cpu_memory() {
  static const OrtMemoryInfo kMemory;
  return kMemory;
}

OrtAllocator& cpu_allocator() {
  constexpr auto kAllocate = [](OrtAllocator*, size_t bytes) {
    return bytes == 0 || bytes > PTRDIFF_MAX ? nullptr :
                                             operator new(bytes, kAlignment, std::nothrow);
  };
  static OrtAllocator allocator{
      .version = ORT_API_VERSION,
      .Alloc = kAllocate,
      .Free = [](OrtAllocator*, void* memory) { operator delete(memory, kAlignment); },
      .Info = [](const OrtAllocator*) { return &cpu_memory(); },
      .Reserve = kAllocate,
      .GetStats = [](const OrtAllocator*, OrtKeyValuePairs** out) noexcept -> OrtStatus* {
        table().CreateKeyValuePairs(out);
        return nullptr;
      }};
  return allocator;
}

const OrtMemoryInfo& info_of(const OrtAllocator& allocator) {
  return *non_null(allocator.Info(&allocator), "the allocator's memory information");
}

void* allocate_bytes(OrtAllocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = allocator.Alloc(&allocator, bytes);
  require(memory != nullptr, ORT_RUNTIME_EXCEPTION, "cannot allocate {} bytes", bytes);
  return memory;
}

char* copy_text(std::string_view text, OrtAllocator& allocator) {
  char* copy = allocate<char>(allocator, text.size() + 1).release();
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

void define_memory(OrtApi& api) {
  define_memory_info(api);
  define_allocators(api);
}

}  // namespace onnxrun::ort_abi
