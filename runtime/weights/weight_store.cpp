#include "runtime/weights/weight_store.hpp"

#include <algorithm>

#include "runtime/base/fork.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/values/file_view.hpp"

namespace onnxrun {
namespace {

// Up to this size, hashing a source takes no longer than looking up its name.
constexpr size_t kMostBytesToHash = 1024;

// Inputs that alternate between a few shapes should find their layouts again, but many shapes must
// not pile them up. So unused entries may take a share of the store, and a little in any store.
size_t allowance_for_unused(size_t all_bytes) {
  constexpr size_t kAlwaysAllowed = size_t{4} << 20;
  return std::max(all_bytes / 16, kAlwaysAllowed);
}

}  // namespace

class WeightStore::Lock {
 public:
  explicit Lock(WeightStore& store) : held_(store.mutex_) {}

 private:
  ForkGuard no_fork_;
  std::lock_guard<std::mutex> held_;
};

Tensor WeightStore::packed(std::initializer_list<const Tensor*> sources, std::string_view layout,
                           FunctionRef<Tensor()> pack) {
  Digest key = Digest().add(layout);
  for (const Tensor* source : sources) add_source(key, source);
  Tensor result = find_or_make(key, [&] { return cache_ ? cache_->get(key, pack) : pack(); });
  for (const Tensor* source : sources) {
    if (source != nullptr) evict_from_memory(*source, {source->bytes(), source->byte_size()});
  }
  return result;
}

Tensor WeightStore::parsed(const Node& node, std::span<const Tensor* const> constants,
                           int64_t format, FunctionRef<std::shared_ptr<void>()> parse) {
  return find_or_make(key_of(node, constants).add(format), [&] {
    const std::shared_ptr<void> data = parse();
    return Tensor::view(DType::uint8, {0}, nullptr, data);
  });
}

void WeightStore::alias(const Tensor& original, const Tensor& copy) {
  const Digest name = name_of(original);
  const Lock lock(*this);
  set_name(copy, name);
}

void WeightStore::name_result(const Node& node, std::span<const Tensor* const> inputs,
                              const Tensor& result) {
  if (result.byte_size() <= kMostBytesToHash) return;
  const Digest name = key_of(node, inputs);
  const Lock lock(*this);
  set_name(result, name);
}

void WeightStore::drop_unused() {
  const Lock lock(*this);
  keep_unused(0);
}

void WeightStore::add_source(Digest& key, const Tensor* source) {
  if (source == nullptr || source->dtype() == DType::undefined) {
    key.add(Digest());
    return;
  }
  key.add(static_cast<int64_t>(source->dtype()));
  key.add(std::as_bytes(std::span<const int64_t>(source->shape()))).add(name_of(*source));
}

Digest WeightStore::key_of(const Node& node, std::span<const Tensor* const> inputs) {
  Digest key = Digest().add(node.op).add(node.version);
  for (const Attribute& attribute : node.attributes) {
    add_source(key.add(attribute.name), &attribute.value);
  }
  for (const Tensor* input : inputs) add_source(key, input);
  return key;
}

// Only a cache, which outlives the process, makes it worth reading all of a large source.
Digest WeightStore::name_of(const Tensor& source) {
  if (source.byte_size() <= kMostBytesToHash || !source.owns_data()) {
    return Digest().add_elements(source);
  }
  {
    const Lock lock(*this);
    const auto known = names_.find(source.bytes());
    if (known != names_.end() && !known->second.owner.expired() &&
        known->second.bytes == source.byte_size()) {
      return known->second.digest;
    }
    if (cache_ == nullptr) return set_name(source, {++counter_});
  }
  const Digest content = Digest().add_elements(source);
  const Lock lock(*this);
  return set_name(source, content);
}

Digest WeightStore::set_name(const Tensor& source, const Digest& digest) {
  if (source.byte_size() > kMostBytesToHash) {
    names_[source.bytes()] = {source.owner(), source.byte_size(), digest};
  }
  return digest;
}

Tensor WeightStore::find_or_make(const Digest& key, FunctionRef<Tensor()> make) {
  {
    const Lock lock(*this);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      found->second.last_request = ++counter_;
      return found->second.tensor;
    }
    // A sweep visits every entry, so it waits until the store has grown by a 32nd.
    if (bytes_ > bytes_after_sweep_ + bytes_after_sweep_ / 32) {
      keep_unused(allowance_for_unused(bytes_));
    }
  }
  const Tensor made = make();
  const Lock lock(*this);
  const auto [entry, is_new] = entries_.try_emplace(key, Entry{made, ++counter_});
  if (is_new) {
    bytes_ += entry->second.bytes();
    // One layout may be made from another.
    set_name(made, key);
  }
  return entry->second.tensor;
}

void WeightStore::keep_unused(size_t most_bytes) {
  std::map<uint64_t, decltype(entries_)::iterator, std::greater<>> newest_first;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!entry->second.in_use()) newest_first.emplace(entry->second.last_request, entry);
  }
  for (const auto& [request, entry] : newest_first) {
    const size_t bytes = entry->second.bytes();
    if (bytes <= most_bytes) {
      most_bytes -= bytes;
    } else {
      bytes_ -= bytes;
      entries_.erase(entry);
    }
  }
  std::erase_if(names_, [](const auto& name) { return name.second.owner.expired(); });
  bytes_after_sweep_ = bytes_;
}

}  // namespace onnxrun
