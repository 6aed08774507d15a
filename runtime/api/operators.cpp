#include <algorithm>
#include <map>

#include "runtime/api/compiled_model.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {
namespace {

// Calls into the embedding program, which may throw anything.
template <class Call>
auto guarded(const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

// A result may point into the program's memory or an input's, and neither lasts.
void own(Value& value) {
  if (value.kind() == Value::Kind::sequence || value.kind() == Value::Kind::map) {
    value = value.clone();
  }
}

Kernel prepare_custom(Prepare& op) {
  const auto& custom = *static_cast<const CustomOperator*>(op.node().row->implementation.detail);
  const Compute* compute = op.state([&] {
    return guarded([&] {
      return custom.create([&attributes = op.attributes()](std::string_view name) {
        const Attribute* attribute = attributes.find(name);
        return attribute != nullptr ? &attribute->value : nullptr;
      });
    });
  });
  return [compute, inputs = std::vector<Value>(op.input_count())](Run& run) mutable {
    for (size_t input = 0; input < inputs.size(); ++input) inputs[input] = run.value(input);
    std::vector<Value> results = guarded([&] { return (*compute)(inputs); });
    require(results.size() >= run.output_count(), "returned {} outputs, but the node has {}",
            results.size(), run.output_count());
    for (size_t output = 0; output < run.output_count(); ++output) {
      own(results[output]);
      run.set(output, std::move(results[output]));
    }
  };
}

}  // namespace

Operators::Operators(std::span<const CustomOperator> custom)
    : custom_(custom.begin(), custom.end()) {
  registry_.add_schemas(onnx_schema_table());
  register_operators(registry_);
  for (const CustomOperator& op : custom_) {
    require(op.version >= 1 && op.version <= kNewestOpset,
            "custom operator {} has version {}, which is not between 1 and {}", op.name, op.version,
            kNewestOpset);
    const std::string& name = names_.emplace_back(qualified_name(op.domain, op.name));
    rows_.push_back({name, {op.version}, {prepare_custom, &op}, Purity::impure});
  }
  registry_.set_custom(rows_);
}

std::vector<OperatorInfo> supported_operators(std::span<const CustomOperator> custom) {
  const Operators operators(custom);
  std::map<std::pair<std::string_view, std::string_view>, std::vector<int>> versions;
  for (const OpRow* row : operators.registry().rows()) {
    const std::string_view domain = domain_of(row->name);
    if (domain == kOwnDomain) continue;
    auto& list = versions[{domain, row->name.substr(domain.empty() ? 0 : domain.size() + 1)}];
    for (int version = 1; version <= kNewestOpset; ++version) {
      if (row->versions.contains(version) && !std::ranges::binary_search(list, version)) {
        list.insert(std::ranges::lower_bound(list, version), version);
      }
    }
  }
  std::vector<OperatorInfo> infos;
  infos.reserve(versions.size());
  for (auto& [key, list] : versions) {
    infos.push_back({std::string(key.first), std::string(key.second), std::move(list)});
  }
  return infos;
}

}  // namespace onnxrun
