#include "runtime/api/constants.hpp"

#include <set>
#include <vector>

#include "runtime/base/buffer.hpp"
#include "runtime/values/file_view.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {
namespace {

// Less than this is not worth a temporary file.
constexpr size_t kLeastBytesForFile = size_t{4} << 20;

// Graphs share a constant's Tensor, so assigning to it moves the constant for them all.
void for_each_large_constant(const Graph& graph, FunctionRef<void(Tensor&)> visit) {
  for (const ValueDef& value : graph.values) {
    Tensor* tensor = value.constant.get();
    if (tensor == nullptr || tensor->dtype() == DType::string) continue;
    if (is_file_view(*tensor) || tensor->byte_size() >= DiskCache::kLeastBytes) visit(*tensor);
  }
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) for_each_large_constant(*attribute.graph, visit);
    }
  }
}

Tensor out_of_file(const Tensor& tensor) {
  return is_file_view(tensor) ? copy_out_of_file(tensor) : tensor;
}

void replace(Tensor& constant, Tensor copy, WeightStore& weights) {
  weights.alias(constant, copy);
  constant = std::move(copy);
}

void keep(Tensor& constant, WeightStore& weights) {
  if (weights.has_cache() && !DiskCache::is_mapped(constant)) {
    const auto copy = [&] { return out_of_file(constant).reshaped({constant.shape().elements()}); };
    const Tensor flat = weights.packed({&constant}, "as in the model", copy);
    replace(constant, flat.reshaped(constant.shape()), weights);
  } else if (is_file_view(constant)) {
    replace(constant, copy_out_of_file(constant), weights);
  }
}

// Each tensor starts on a cache line. Changes nothing if the file cannot be written.
void move_to_temporary_file(std::span<Tensor* const> tensors, WeightStore& weights) {
  size_t bytes = 0;
  for (const Tensor* tensor : tensors) bytes += round_up(tensor->byte_size(), kAlignment);
  if (bytes < kLeastBytesForFile) return;
  TemporaryFile file(bytes);
  size_t offset = 0;
  for (const Tensor* tensor : tensors) {
    read_in_pieces(*tensor, [&](std::span<const std::byte> piece) {
      file.write(offset + (piece.data() - tensor->bytes()), piece);
    });
    evict_from_memory(*tensor, {tensor->bytes(), tensor->byte_size()});
    offset += round_up(tensor->byte_size(), kAlignment);
  }
  const std::shared_ptr<const MappedFile> mapped = file.map();
  if (!mapped) return;
  const std::byte* next = mapped->bytes().data();
  for (Tensor* tensor : tensors) {
    replace(*tensor, Tensor::view(tensor->dtype(), tensor->shape(), next, mapped), weights);
    next += round_up(tensor->byte_size(), kAlignment);
  }
}

}  // namespace

void keep_constants(Graph& graph, WeightStore& weights) {
  for_each_large_constant(graph, [&](Tensor& constant) { keep(constant, weights); });
}

void set_constants_aside(Graph& graph, const Graph& in_use, WeightStore& weights) {
  std::set<const void*> seen;
  for_each_large_constant(in_use, [&](Tensor& constant) { seen.insert(constant.bytes()); });
  std::vector<Tensor*> idle;
  for_each_large_constant(graph, [&](Tensor& constant) {
    if (seen.insert(constant.bytes()).second) idle.push_back(&constant);
  });
  if (weights.has_cache()) {
    for (Tensor* constant : idle) {
      keep(*constant, weights);
      DiskCache::evict(*constant);
    }
  } else {
    move_to_temporary_file(idle, weights);
  }
  keep_constants(graph, weights);
}

}  // namespace onnxrun
