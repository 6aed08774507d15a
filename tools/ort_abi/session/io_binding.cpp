// Inputs and outputs that stay bound from run to run.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "session/session.hpp"
#include "table.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {

/// Named values, as the two arrays that a run takes, in the order in which they were first bound.
class BoundValues {
 public:
  void bind(std::string_view name, OrtValue value) {
    names_.reserve(entries_.size() + 1);
    values_.reserve(entries_.size() + 1);
    const auto [entry, is_new] = entries_.insert_or_assign(std::string(name), std::move(value));
    if (!is_new) return;
    names_.push_back(entry->first.c_str());
    values_.push_back(&entry->second);
  }
  void clear() { *this = {}; }

  std::span<const char* const> names() const { return names_; }
  std::span<OrtValue*> values() { return values_; }

 private:
  std::map<std::string, OrtValue> entries_;
  std::vector<const char*> names_;
  std::vector<OrtValue*> values_;
};

}  // namespace onnxrun::ort_abi

struct OrtIoBinding {
  onnxrun::Model model;
  // The C API calls a binding constant while a run writes to it.
  mutable onnxrun::ort_abi::BoundValues inputs;
  mutable onnxrun::ort_abi::BoundValues outputs;
};

namespace onnxrun::ort_abi {
namespace {

void get_output_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text,
                      size_t*& lengths, size_t& count) {
  const std::span names = binding.outputs.names();
  Allocated<size_t> sizes = allocate<size_t>(allocator, names.size());
  std::string joined;
  for (size_t i = 0; i < names.size(); ++i) {
    sizes[i] = std::string_view(names[i]).size();
    joined += names[i];
  }
  text = names.empty() ? nullptr : copy_text(joined, allocator);
  lengths = sizes.release();
  count = names.size();
}

void get_output_values(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& out,
                       size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  for (const OrtValue* value : binding.outputs.values()) {
    copies.push_back(std::make_unique<OrtValue>(*value));
    copies.back()->replaceable = false;
  }
  out = hand_over(copies, allocator);
  count = copies.size();
}

}  // namespace

void define_io_binding(OrtApi& api) {
  using Binding = OrtIoBinding;
  define<&OrtApi::CreateIoBinding>(
      api, [](OrtSession& session, Binding*& out) { out = new Binding{session.model()}; });
  api.ReleaseIoBinding = destroy;

  define<&OrtApi::BindInput>(api,
                             [](Binding& binding, std::string_view name, const OrtValue& value) {
                               require(binding.model.input_position(name).has_value(), ORT_FAIL,
                                       "the model has no input named \"{}\"", name);
                               binding.inputs.bind(name, value);
                             });
  define<&OrtApi::BindOutput>(api,
                              [](Binding& binding, std::string_view name, const OrtValue& value) {
                                binding.outputs.bind(name, value);
                              });
  define<&OrtApi::BindOutputToDevice>(
      api, [](Binding& binding, std::string_view name, const OrtMemoryInfo& memory) {
        binding.outputs.bind(name, {.memory = memory, .replaceable = true});
      });
  define<&OrtApi::ClearBoundInputs>(api, [](Binding& binding) { binding.inputs.clear(); });
  define<&OrtApi::ClearBoundOutputs>(api, [](Binding& binding) { binding.outputs.clear(); });
  define_ignored<&OrtApi::SynchronizeBoundInputs, &OrtApi::SynchronizeBoundOutputs>(api);

  define<&OrtApi::RunWithBinding>(
      api, [](OrtSession& session, const OrtRunOptions* options, const Binding& binding) {
        run(session, {options, binding.inputs.names(), binding.inputs.values().data(),
                      binding.outputs.names(), binding.outputs.values().data()});
      });
  define<&OrtApi::GetBoundOutputNames>(
      api, [](const Binding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths,
              size_t& count) { get_output_names(binding, allocator, text, lengths, count); });
  define<&OrtApi::GetBoundOutputValues>(
      api, [](const Binding& binding, OrtAllocator& allocator, OrtValue**& out, size_t& count) {
        get_output_values(binding, allocator, out, count);
      });
}

}  // namespace onnxrun::ort_abi
