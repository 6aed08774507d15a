// com.microsoft's MurmurHash3, which skl2onnx writes for FeatureHasher.

#include <bit>
#include <cstring>
#include <utility>

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// The 32-bit form of Austin Appleby's hash.
uint32_t murmur_hash(std::string_view bytes, uint32_t hash) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
    const size_t count = std::min(sizeof(uint32_t), bytes.size() - at);
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, count);
    hash ^= std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
    if (count == sizeof word) hash = std::rotl(hash, 13) * 5 + 0xe6546b64;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

void infer_hashes(const Infer& op) {
  op.output(0, op.attributes().integer("positive") == 1 ? DType::uint32 : DType::int32,
            op.shape(0));
}

/// With a constant width, the loop over a number's bytes falls away.
template <size_t kWidth>
[[gnu::flatten]] void hash_numbers(const char* x, uint32_t seed, std::span<uint32_t> hashes) {
  for (uint32_t& hash : hashes) hash = murmur_hash({std::exchange(x, x + kWidth), kWidth}, seed);
}

Kernel hash_elements(Prepare& op) {
  infer_hashes(op);
  return [seed = static_cast<uint32_t>(op.attributes().integer("seed"))](Run& run) {
    const std::span hashes(run.out<uint32_t>(0), run.size(0));
    if (run.dtype(0) != DType::string) {
      const auto hash = size_of(run.dtype(0)) == 4 ? hash_numbers<4> : hash_numbers<8>;
      return hash(run.in<char>(0), seed, hashes);
    }
    const auto* text = run.in<std::string>(0);
    for (uint32_t& hash : hashes) hash = murmur_hash(*text++, seed);
  };
}

constexpr OpRow kRows[] = {{"com.microsoft:MurmurHash3", {1}, hash_elements, {infer_hashes}}};

}  // namespace

std::span<const OpRow> murmur_hash_ops() { return selected<kRows>(); }

}  // namespace onnxrun
