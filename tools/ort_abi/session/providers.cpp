// Execution providers and their devices. There is only the CPU's.

#include <algorithm>
#include <array>

#include "key_value_pairs.hpp"
#include "session/environment.hpp"
#include "table.hpp"
#include "values/memory.hpp"

struct OrtHardwareDevice {};
struct OrtEpDevice {};

namespace onnxrun::ort_abi {
namespace {

constexpr OrtHardwareDevice kCpu;
constexpr OrtEpDevice kCpuProviderDevice;
constexpr std::array kProviderDevices{&kCpuProviderDevice};

const OrtKeyValuePairs* no_entries() {
  static const OrtKeyValuePairs kEmpty;
  return &kEmpty;
}

template <auto kSlot, class... Arguments>
OrtStatus* ORT_API_CALL absent(Arguments...) noexcept {
  return make_status(ORT_FAIL, name_of_slot(&(table().*kSlot)),
                     "this execution provider is not in onnxrun, which runs on the CPU");
}

// Programs try these and fall back to the CPU, so they fail as on ONNX Runtime's CPU build.
template <auto... kSlots>
void define_absent(OrtApi& api) {
  ((api.*kSlots = absent<kSlots>), ...);
}

void define_other_providers(OrtApi& api) {
  using Api = OrtApi;
  define_absent<
      &Api::SessionOptionsAppendExecutionProvider_CUDA,
      &Api::SessionOptionsAppendExecutionProvider_CUDA_V2, &Api::CreateCUDAProviderOptions,
      &Api::SessionOptionsAppendExecutionProvider_TensorRT,
      &Api::SessionOptionsAppendExecutionProvider_TensorRT_V2, &Api::CreateTensorRTProviderOptions,
      &Api::SessionOptionsAppendExecutionProvider_ROCM, &Api::CreateROCMProviderOptions,
      &Api::SessionOptionsAppendExecutionProvider_CANN, &Api::CreateCANNProviderOptions,
      &Api::SessionOptionsAppendExecutionProvider_Dnnl, &Api::CreateDnnlProviderOptions,
      &Api::SessionOptionsAppendExecutionProvider_OpenVINO,
      &Api::SessionOptionsAppendExecutionProvider_OpenVINO_V2,
      &Api::SessionOptionsAppendExecutionProvider_MIGraphX,
      &Api::SessionOptionsAppendExecutionProvider_VitisAI, &Api::SetCurrentGpuDeviceId,
      &Api::GetCurrentGpuDeviceId>(api);
  define<&OrtApi::SessionOptionsAppendExecutionProvider>(
      api, [](OrtSessionOptions&, std::string_view name, const char* const*, const char* const*,
              size_t) {
        require(name == "CPU" || name == kCpuProvider, ORT_INVALID_ARGUMENT,
                "the execution provider \"{}\" is not in onnxrun, which runs on the CPU", name);
      });
  define<&OrtApi::GetExecutionProviderApi>(
      api, [](std::string_view name, uint32_t, const void*& out) {
        out = nullptr;
        fail(ORT_INVALID_ARGUMENT, "the execution provider \"{}\" has no API here", name);
      });
}

void define_devices(OrtApi& api) {
  define<&OrtApi::GetEpDevices>(api,
                                [](const OrtEnv&, const OrtEpDevice* const*& out, size_t& count) {
                                  out = kProviderDevices.data();
                                  count = kProviderDevices.size();
                                });
  define<&OrtApi::EpDevice_EpName>(api, [](const OrtEpDevice&) { return +kCpuProvider; });
  define<&OrtApi::EpDevice_EpVendor>(api, [](const OrtEpDevice&) { return "onnxrun"; });
  define<&OrtApi::EpDevice_EpMetadata>(api, [](const OrtEpDevice&) { return no_entries(); });
  define<&OrtApi::EpDevice_EpOptions>(api, [](const OrtEpDevice&) { return no_entries(); });
  define<&OrtApi::EpDevice_Device>(api, [](const OrtEpDevice&) { return &kCpu; });
  define<&OrtApi::EpDevice_MemoryInfo>(api, [](const OrtEpDevice&, OrtDeviceMemoryType type) {
    return type == OrtDeviceMemoryType_DEFAULT ? &cpu_memory() : nullptr;
  });

  using Device = const OrtHardwareDevice&;
  define<&OrtApi::GetNumHardwareDevices>(api, [](const OrtEnv&, size_t& out) { out = 1; });
  define<&OrtApi::GetHardwareDevices>(
      api, [](const OrtEnv&, const OrtHardwareDevice*& first, size_t room) {
        require(room > 0, ORT_INVALID_ARGUMENT, "there is no room for the one device");
        first = &kCpu;
      });
  define<&OrtApi::HardwareDevice_Type>(api, [](Device) { return OrtHardwareDeviceType_CPU; });
  define<&OrtApi::HardwareDevice_Vendor>(api, [](Device) { return ""; });
  define<&OrtApi::HardwareDevice_Metadata>(api, [](Device) { return no_entries(); });

  define<&OrtApi::SessionOptionsAppendExecutionProvider_V2>(
      api, [](OrtSessionOptions&, OrtEnv&, const OrtEpDevice* const* devices, size_t count,
              const char* const*, const char* const*, size_t) {
        require(std::ranges::equal(array_of(devices, count), kProviderDevices),
                ORT_INVALID_ARGUMENT, "the one device is that of {}", kCpuProvider);
      });
  // Every policy ends at the CPU, and no option of a provider applies to it.
  define_ignored<&OrtApi::SessionOptionsSetEpSelectionPolicy, &OrtApi::SetEpDynamicOptions>(api);
}

}  // namespace

void define_providers(OrtApi& api) {
  define<&OrtApi::GetAvailableProviders>(api, [](char**& out, int& count) {
    Allocated<char*> names = allocate<char*>(cpu_allocator(), 1);
    names[0] = copy_text(kCpuProvider, cpu_allocator());
    out = names.release();
    count = 1;
  });
  define<&OrtApi::ReleaseAvailableProviders>(api, [](char** names, int count) {
    if (names == nullptr) return;
    const Deallocate deallocate{&cpu_allocator()};
    std::for_each_n(names, count, deallocate);
    deallocate(names);
  });
  define_other_providers(api);
  define_devices(api);
}

}  // namespace onnxrun::ort_abi
