#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "runtime/base/function_ref.hpp"
#include "runtime/weights/disk_cache.hpp"

namespace onnxrun {

struct Node;

/// All that a Model makes from its constants, for its passes, its bodies and its Sessions alike.
/// An entry is in use while a tensor that the store handed out lives. The others make way, oldest
/// first, as new entries arrive.
///
/// Any thread may call it. Nothing waits while an entry is made: threads that want the same one at
/// once each make it, and all get the first.
class WeightStore {
 public:
  /// Has packed() look here before it packs, and write here afterwards. Call it first.
  void use_cache(DiskCache& cache) { cache_ = &cache; }
  bool has_cache() const { return cache_ != nullptr; }
  /// Whether Precision::fast lets products round their operands. Call it first, too.
  void allow_rounding(bool allowed) { may_round_ = allowed; }
  bool may_round() const { return may_round_; }

  /// The flat tensor that `pack` makes. It must follow from nothing but the CPU, the `sources`,
  /// of which some may be null, and `layout`, which describes it: "GEMM panels, transposed", say.
  /// A source that owns its elements must never change.
  Tensor packed(std::initializer_list<const Tensor*> sources, std::string_view layout,
                FunctionRef<Tensor()> pack);
  /// What `parse` makes of a node's attributes and of `constants`, as the owner of an empty tensor.
  Tensor parsed(const Node& node, std::span<const Tensor* const> constants, int64_t format,
                FunctionRef<std::shared_ptr<void>()> parse);

  /// Has a copy of a source find the entries of the original.
  void alias(const Tensor& original, const Tensor& copy);
  /// Likewise for the results of folding a node with one output, as each branch of an If may.
  void name_result(const Node& node, std::span<const Tensor* const> inputs, const Tensor& result);
  void drop_unused();

 private:
  struct Entry {
    bool in_use() const { return tensor.owner().use_count() > 1; }
    size_t bytes() const { return sizeof(Entry) + tensor.byte_size(); }

    Tensor tensor;
    uint64_t last_request;
  };
  /// What stands for a source's elements in keys, for as long as they live.
  struct Name {
    std::weak_ptr<const void> owner;
    size_t bytes;
    Digest digest;
  };

  class Lock;

  void add_source(Digest& key, const Tensor* source);
  Digest key_of(const Node& node, std::span<const Tensor* const> inputs);
  Digest name_of(const Tensor& source);
  Tensor find_or_make(const Digest& key, FunctionRef<Tensor()> make);
  // These expect the lock to be held.
  Digest set_name(const Tensor& source, const Digest& digest);
  void keep_unused(size_t most_bytes);

  DiskCache* cache_ = nullptr;
  bool may_round_ = false;
  std::mutex mutex_;
  std::map<Digest, Entry> entries_;
  std::unordered_map<const void*, Name> names_;
  /// Numbers the requests, and the sources that are not named by their content.
  uint64_t counter_ = 0;
  size_t bytes_ = 0;
  size_t bytes_after_sweep_ = 0;
};

}  // namespace onnxrun
