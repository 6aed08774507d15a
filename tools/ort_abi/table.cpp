// The library's entry points, and the table that they lead to.

#include "table.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <string>

#include "onnxrun/model.hpp"
#include "session/options.hpp"

namespace onnxrun::ort_abi {
namespace {

static_assert(ORT_API_VERSION >= 24, "the headers must be of ONNX Runtime 1.24 or later");

using AnyFunction = void (*)();
constexpr size_t kSlotsInHeader = sizeof(OrtApi) / sizeof(AnyFunction);
constexpr size_t kSlotsInApi24 = 415;

// One text, since an array of pointers would take more room in relocations than the names do.
constexpr std::string_view kNames =
#define SLOT(name) #name " "
#include <slots.inc>
#undef SLOT
    ;
static_assert(std::ranges::count(kNames, ' ') == kSlotsInHeader);

// The functions after API version 24, which the header that we build with need not have.
struct LaterSlot {
  std::string_view name;
  bool returns_status = true;
};
constexpr auto kLaterSlots = std::to_array<LaterSlot>({
    {"RunOptionsEnableProfiling"},
    {"RunOptionsDisableProfiling"},
    {"KernelInfoGetAttributeArray_string"},
    {"SetPerSessionThreadPoolCallbacks"},
    {"GetMemPatternEnabled"},
    {"GetSessionExecutionMode"},
    {"SessionReleaseCapturedGraph"},
    {"GetExperimentalFunction", false},
    {"KernelContext_GetSyncStream"},
    {"SessionOptionsSetWeightlessSourceModelBuffer"},
    {"KernelContext_GetPreallocatedOutput"},
    {"SessionOptionsSetEpContextDataReadFunc"},
    {"GetModelPackageApi", false},
    {"EpDevice_GetMemoryCapacity"},
});

std::string_view name_at(size_t index) {
  if (index >= kSlotsInHeader) return kLaterSlots[index - kSlotsInApi24].name;
  std::string_view rest = kNames;
  for (; index > 0; --index) rest.remove_prefix(rest.find(' ') + 1);
  return rest.substr(0, rest.find(' '));
}

[[gnu::noinline]] OrtStatus* not_implemented_at(size_t index) noexcept {
  return make_status(ORT_NOT_IMPLEMENTED, name_at(index), "not implemented in onnxrun");
}

// A function without a status answers 0 or NULL, as ONNX Runtime's do for a part left out.
template <size_t kIndex, class Result, class... Arguments>
Result ORT_API_CALL not_implemented(Arguments...) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return not_implemented_at(kIndex);
  } else {
    return Result();
  }
}

template <size_t kLater>
AnyFunction later_not_implemented() {
  using Result = std::conditional_t<kLaterSlots[kLater].returns_status, OrtStatus*, void*>;
  return reinterpret_cast<AnyFunction>(not_implemented<kSlotsInApi24 + kLater, Result>);
}

// ONNX Runtime has further tables, for building and compiling models and for a GPU's resources. C#
// binds their slots when it starts, so they must be there, and longer than any release has them.
template <auto kGetter, class FurtherApi>
const FurtherApi* ORT_API_CALL table_of_not_implemented() noexcept {
  static const auto kSlots = [] {
    std::array<OrtStatus* (*)(), 128> slots{};
    slots.fill([] {
      return make_status(ORT_NOT_IMPLEMENTED, name_of_slot(&(table().*kGetter)),
                         "its functions are not implemented in onnxrun");
    });
    return slots;
  }();
  return reinterpret_cast<const FurtherApi*>(kSlots.data());
}

// A program calls a slot by its position, so the later ones lie right behind the header's.
struct Table {
  Table() {
#define SLOT(name) api.name = not_implemented<offsetof(OrtApi, name) / sizeof(AnyFunction)>;
#include <slots.inc>
#undef SLOT
    [&]<size_t... kLater>(std::index_sequence<kLater...>) {
      (fill_later(kLaterSlots[kLater].name, later_not_implemented<kLater>()), ...);
    }
    (std::make_index_sequence<kLaterSlots.size()>());
    fill_later("GetMemPatternEnabled", get_mem_pattern_enabled);
    fill_later("GetSessionExecutionMode", get_session_execution_mode);
    api.GetCompileApi = table_of_not_implemented<&OrtApi::GetCompileApi>;
    api.GetInteropApi = table_of_not_implemented<&OrtApi::GetInteropApi>;
    api.GetModelEditorApi = table_of_not_implemented<&OrtApi::GetModelEditorApi>;

    for (const auto define_part :
         {define_containers, define_environment, define_io_binding, define_key_value_pairs,
          define_memory, define_metadata, define_providers, define_run_options, define_running,
          define_session, define_session_options, define_sparse_tensors, define_status,
          define_string_tensors, define_tensors, define_type_info}) {
      define_part(api);
    }
    define<&OrtApi::GetBuildInfoString>(api, [] {
      static const std::string kInfo = fmt::format("ORT Build Info: onnxrun {}", version());
      return kInfo.c_str();
    });
  }

  template <class Function>
  void fill_later(std::string_view name, Function* function) {
    const size_t later =
        std::ranges::find(kLaterSlots, name, &LaterSlot::name) - kLaterSlots.begin();
    std::memcpy(reinterpret_cast<std::byte*>(this) + (kSlotsInApi24 + later) * sizeof(AnyFunction),
                &function, sizeof(AnyFunction));
  }

  OrtApi api{};
  std::array<AnyFunction, kLaterSlots.size()> room_for_later{};
};

const OrtApi* ORT_API_CALL get_api(uint32_t wanted) noexcept {
  if (wanted >= 1 && wanted <= ONNXRUN_NEWEST_ORT_API) return &table();
  // Most callers go on to crash on the NULL, so this is all that their users will see.
  std::fprintf(stderr, "onnxrun has ONNX Runtime's API versions 1 to %d, but not %u\n",
               ONNXRUN_NEWEST_ORT_API, wanted);
  return nullptr;
}

// Clients parse this, and compare it with their API version.
const char* ORT_API_CALL get_version_string() noexcept { return ONNXRUN_ORT_RELEASE; }

}  // namespace

const OrtApi& table() {
  static const Table kTable;
  return kTable.api;
}

std::string_view name_of_slot(const void* slot) {
  const auto* first = reinterpret_cast<const std::byte*>(&table());
  return name_at((static_cast<const std::byte*>(slot) - first) / sizeof(AnyFunction));
}

}  // namespace onnxrun::ort_abi

extern "C" {

ONNXRUN_API const OrtApiBase* ORT_API_CALL OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase{onnxrun::ort_abi::get_api,
                                    onnxrun::ort_abi::get_version_string};
  return &kBase;
}

ONNXRUN_API OrtStatus* ORT_API_CALL
OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int use_arena) noexcept {
  const OrtApi& api = onnxrun::ort_abi::table();
  return use_arena != 0 ? api.EnableCpuMemArena(options) : api.DisableCpuMemArena(options);
}
}
