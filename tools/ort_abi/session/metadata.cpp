// What a session says of its model: its inputs and outputs, and its metadata.

#include <algorithm>

#include "key_value_pairs.hpp"
#include "session/session.hpp"
#include "table.hpp"
#include "values/memory.hpp"
#include "values/type_info.hpp"

struct OrtModelMetadata {
  onnxrun::Metadata fields;
  onnxrun::ort_abi::Entries properties;
};

namespace onnxrun::ort_abi {
namespace {

using Infos = std::span<const ValueInfo>;

Infos required_inputs(const OrtSession& session) {
  const Infos all = session.model().inputs();
  return {all.begin(),
          std::ranges::partition_point(all, std::logical_not(), &ValueInfo::has_default)};
}

Infos overridable_initializers(const OrtSession& session) {
  return session.model().inputs().subspan(required_inputs(session).size());
}

Infos outputs(const OrtSession& session) { return session.model().outputs(); }

const ValueInfo& at(Infos infos, size_t index, OrtErrorCode code) {
  require(index < infos.size(), code, "there are {}, and so no index {}", infos.size(), index);
  return infos[index];
}

template <auto kList, auto kCountSlot, auto kNameSlot, auto kTypeSlot>
void define_list(OrtApi& api) {
  define<kCountSlot>(api,
                     [](const OrtSession& session, size_t& out) { out = kList(session).size(); });
  define<kNameSlot>(
      api, [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
        out = copy_text(at(kList(session), index, ORT_FAIL).name, allocator);
      });
  define<kTypeSlot>(api, [](const OrtSession& session, size_t index, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(type_info(at(kList(session), index, ORT_FAIL).type));
  });
}

template <class T>
void fill_for_each(Infos infos, T* entries, size_t count, std::type_identity_t<T> value) {
  require(count == infos.size(), ORT_INVALID_ARGUMENT, "got room for {}, but there are {}", count,
          infos.size());
  std::ranges::fill(array_of(entries, count), value);
}

template <auto kList, auto kMemorySlot, auto kDeviceSlot>
void define_placement(OrtApi& api) {
  define<kMemorySlot>(api, [](const OrtSession& session, const OrtMemoryInfo** out, size_t count) {
    fill_for_each(kList(session), out, count, &cpu_memory());
  });
  define<kDeviceSlot>(api, [](const OrtSession& session, const OrtEpDevice** out, size_t count) {
    fill_for_each(kList(session), out, count, nullptr);
  });
}

template <auto kSlot, std::string Metadata::*kField>
void define_text(OrtApi& api) {
  define<kSlot>(api, [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
    out = copy_text(metadata.fields.*kField, allocator);
  });
}

void define_model_metadata(OrtApi& api) {
  define<&OrtApi::SessionGetModelMetadata>(
      api, [](const OrtSession& session, OrtModelMetadata*& out) {
        const Metadata& fields = session.model().metadata();
        // Of two properties with one key, the later counts.
        out = new OrtModelMetadata{fields, {fields.properties.rbegin(), fields.properties.rend()}};
      });
  api.ReleaseModelMetadata = destroy;
  define_text<&OrtApi::ModelMetadataGetProducerName, &Metadata::producer_name>(api);
  define_text<&OrtApi::ModelMetadataGetGraphName, &Metadata::graph_name>(api);
  define_text<&OrtApi::ModelMetadataGetDomain, &Metadata::domain>(api);
  define_text<&OrtApi::ModelMetadataGetDescription, &Metadata::description>(api);
  define_text<&OrtApi::ModelMetadataGetGraphDescription, &Metadata::graph_description>(api);
  define<&OrtApi::ModelMetadataGetVersion>(api, [](const OrtModelMetadata& metadata, int64_t& out) {
    out = metadata.fields.model_version;
  });
  define<&OrtApi::ModelMetadataLookupCustomMetadataMap>(
      api, [](const OrtModelMetadata& metadata, OrtAllocator& allocator, std::string_view key,
              char*& out) {
        const char* value = find_entry(metadata.properties, key);
        out = value != nullptr ? copy_text(value, allocator) : nullptr;
      });
  define<&OrtApi::ModelMetadataGetCustomMetadataMapKeys>(
      api,
      [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& out, int64_t& count) {
        std::vector<Allocated<char>> keys;
        keys.reserve(metadata.properties.size());
        for (const auto& [key, value] : metadata.properties) {
          keys.emplace_back(copy_text(key, allocator), Deallocate{&allocator});
        }
        out = hand_over(keys, allocator);
        count = std::ssize(keys);
      });
}

}  // namespace

void define_metadata(OrtApi& api) {
  using Api = OrtApi;
  define_list<required_inputs, &Api::SessionGetInputCount, &Api::SessionGetInputName,
              &Api::SessionGetInputTypeInfo>(api);
  define_list<outputs, &Api::SessionGetOutputCount, &Api::SessionGetOutputName,
              &Api::SessionGetOutputTypeInfo>(api);
  define_list<overridable_initializers, &Api::SessionGetOverridableInitializerCount,
              &Api::SessionGetOverridableInitializerName,
              &Api::SessionGetOverridableInitializerTypeInfo>(api);
  define_placement<required_inputs, &Api::SessionGetMemoryInfoForInputs,
                   &Api::SessionGetEpDeviceForInputs>(api);
  define_placement<outputs, &Api::SessionGetMemoryInfoForOutputs,
                   &Api::SessionGetEpDeviceForOutputs>(api);
  define_model_metadata(api);
}

}  // namespace onnxrun::ort_abi
