// Unique: a hash table finds the distinct slices, and only those are sorted.

#include <bit>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/indexing/take.hpp"
#include "ops/families/sorting/order_key.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/base/interruption.hpp"

namespace onnxrun {
namespace {

struct Groups {
  // Each distinct slice's first position, in order of appearance.
  std::vector<int64_t> firsts;
  // Each slice's group.
  std::vector<int64_t> members;
  // The groups in the order of the output.
  std::vector<int64_t> order;
};

// Compiled once for both kinds of key.
void sort_by(std::vector<int64_t>& list, FunctionRef<bool(int64_t, int64_t)> less) {
  std::ranges::sort(list, less);
}

template <class Key>
Groups find_groups(std::span<const Key> keys, int64_t slices, bool sorted) {
  const size_t length = slices > 0 ? keys.size() / slices : 0;
  const auto slice = [&](int64_t position) { return keys.subspan(position * length, length); };
  constexpr int64_t kFree = -1;
  Groups groups;
  groups.members.resize(slices);
  std::vector<int64_t> table(64, kFree);
  InterruptionMeter meter;
  const auto slot_for = [&](int64_t position) -> int64_t& {
    meter.spend(10 + length);
    uint64_t hash = 0;
    for (const Key& key : slice(position)) {
      hash = (hash ^ std::hash<Key>()(key)) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    for (hash = hash * 0x9e3779b97f4a7c15 >> std::countl_zero(table.size() - 1);; ++hash) {
      int64_t& slot = table[hash & (table.size() - 1)];
      if (slot == kFree) return slot;
      // Most slices are one number, and comparing ranges is a call of memcmp.
      const int64_t first = groups.firsts[slot];
      if (length == 1 ? keys[first] == keys[position]
                      : std::ranges::equal(slice(first), slice(position))) {
        return slot;
      }
    }
  };
  for (int64_t position = 0; position < slices; ++position) {
    int64_t& slot = slot_for(position);
    if (slot == kFree) {
      slot = std::ssize(groups.firsts);
      groups.firsts.push_back(position);
    }
    groups.members[position] = slot;
    if (groups.firsts.size() * 2 < table.size()) continue;
    table.assign(table.size() * 4, kFree);
    for (int64_t group = 0; group < std::ssize(groups.firsts); ++group) {
      slot_for(groups.firsts[group]) = group;
    }
  }

  groups.order.resize(groups.firsts.size());
  std::iota(groups.order.begin(), groups.order.end(), 0);
  if (sorted) {
    sort_by(groups.order, [&](int64_t a, int64_t b) {
      meter.spend(10);
      return std::ranges::lexicographical_compare(slice(groups.firsts[a]), slice(groups.firsts[b]));
    });
  }
  return groups;
}

// A key for each element, or for each part of a complex one.
std::vector<uint64_t> order_keys(const Tensor& x) {
  const DType dtype = x.dtype();
  const bool complex = dtype == DType::complex64 || dtype == DType::complex128;
  std::vector<uint64_t> keys(x.size() * (complex ? 2 : 1));
  if (complex || is_float(dtype)) {
    const DType part = !complex                    ? dtype
                       : dtype == DType::complex64 ? DType::float32
                                                   : DType::float64;
    std::vector<double> reals(keys.size());
    convert(part, x.bytes(), DType::float64, reals.data(), reals.size());
    std::ranges::transform(reals, keys.begin(), order_key<double>);
  } else {
    convert(dtype, x.bytes(), DType::uint64, keys.data(), keys.size());
    if (is_signed_integer(dtype)) {
      for (uint64_t& key : keys) key = order_key(static_cast<int64_t>(key));
    }
  }
  return keys;
}

void unique(Run& run) {
  const DType dtype = run.dtype(0);
  Shape shape = run.attributes().has("axis") ? run.shape(0) : Shape{run.shape(0).elements()};
  const size_t axis = resolve_axis(run.attributes().integer_or("axis", 0), shape.size());
  const AroundAxis x(shape, axis);
  const std::span<int64_t> inverse = run.allocate(2, DType::int64, {x.length}).data<int64_t>();
  Tensor slices = run.input(0);
  if (x.outer > 1) {
    slices = Tensor(dtype, shape);
    StridedCopy::transpose(dtype, {x.outer, x.length, x.inner}, Shape{1, 0, 2})(run.in(0),
                                                                                slices.bytes());
  }
  const bool sorted = run.attributes().integer("sorted") != 0;
  const Groups groups = dtype == DType::string
                            ? find_groups<std::string>(slices.data<std::string>(), x.length, sorted)
                            : find_groups<uint64_t>(order_keys(slices), x.length, sorted);

  const int64_t count = shape[axis] = std::ssize(groups.order);
  std::vector<int64_t> firsts(count);
  std::vector<int64_t> ranks(count);
  std::vector<int64_t> counts(count);
  for (int64_t rank = 0; rank < count; ++rank) {
    firsts[rank] = groups.firsts[groups.order[rank]];
    ranks[groups.order[rank]] = rank;
  }
  for (int64_t position = 0; position < x.length; ++position) {
    ++counts[inverse[position] = ranks[groups.members[position]]];
  }
  std::ranges::copy(firsts, run.allocate(1, DType::int64, {count}).data<int64_t>().begin());
  std::ranges::copy(counts, run.allocate(3, DType::int64, {count}).data<int64_t>().begin());

  take(run, x, firsts, run.allocate(0, dtype, shape));
}

void infer_unique(const Infer& op) {
  op.output(0, taken_shape(op));
  for (const size_t list : {1, 2, 3}) op.output(list, {kUnknown});
}

constexpr OpRow kRows[] = {{"Unique", {11, 28}, unique, {infer_unique}}};

}  // namespace

std::span<const OpRow> unique_ops() { return selected<kRows>(); }

}  // namespace onnxrun
