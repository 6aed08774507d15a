// TopK, by a partial sort.

#include <utility>

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/sorting/order_key.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

// An entry holds an order key in its upper half and a position in its lower, so that the least
// entry is the best element, and the earlier of two equal ones.
template <class Entry>
constexpr int kHalf = sizeof(Entry) * 4;

// Puts an entry into a sorted list and returns the one that drops off its end. Each place keeps the
// lesser and passes the greater on, without a branch to mispredict.
template <class Entry>
Entry insert(Entry entry, std::span<Entry> list) {
  for (Entry& place : list) {
    const Entry held = place;
    place = held < entry ? held : entry;
    entry ^= held ^ place;
  }
  return entry;
}

// Sorts entries by the bytes of their keys, lowest first. That is stable and does not branch.
template <class Entry>
void radix_sort(Entry* entries, Entry* spare, int64_t count) {
  constexpr int64_t kTooFew = 32;
  constexpr int64_t kLongPass = 1 << 16;
  if (count <= kTooFew) {
    for (int64_t i = 1; i < count; ++i) entries[i] = insert(entries[i], std::span(entries, i));
    return;
  }
  Entry* from = entries;
  for (int bit = kHalf<Entry>; bit < 2 * kHalf<Entry>; bit += 8) {
    if (count > kLongPass) check_interruption();
    const auto digit = [bit](Entry entry) { return static_cast<uint8_t>(entry >> bit); };
    std::array<int64_t, 256> next{};
    for (int64_t i = 0; i < count; ++i) ++next[digit(from[i])];
    if (next[digit(from[0])] == count) continue;
    int64_t total = 0;
    for (int64_t& each : next) total += std::exchange(each, total);
    for (int64_t i = 0; i < count; ++i) spare[next[digit(from[i])]++] = from[i];
    std::swap(from, spare);
  }
  if (from != entries) std::copy_n(from, count, entries);
}

// Keeps the k least of the entries offered, which come in order of position.
template <class Entry>
class Best {
 public:
  static int64_t room(int64_t k) { return k <= kFew ? k : 2 * kSlack * k; }

  Best(Entry* memory, int64_t k) : entries_(memory), k_(k) {
    if (k <= kFew) std::fill_n(memory, k, bar_);
  }

  // No entry from this on can be among the k.
  Entry bar() const { return bar_; }

  void offer(Entry entry) {
    if (k_ > kFew) {
      entries_[count_++] = entry;
      if (count_ == kSlack * k_) prune();
      return;
    }
    insert(entry, std::span(entries_, k_));
    bar_ = entries_[k_ - 1];
  }

  const Entry* sorted() {
    if (k_ > kFew) radix_sort(entries_, entries_ + kSlack * k_, count_);
    return entries_;
  }

 private:
  // Up to this many are kept in order by insertion. More are collected, and pruned now and then.
  static constexpr int64_t kFew = 16;
  static constexpr int64_t kSlack = 3;

  // Sorting is stable and later offers have later positions, so equal keys stay in order.
  void prune() {
    bar_ = sorted()[k_ - 1];
    count_ = k_;
  }

  Entry* entries_;
  int64_t k_;
  int64_t count_ = 0;
  Entry bar_ = ~Entry{0};
};

constexpr int64_t kBlock = 32;

// Once the bar is high most blocks have nothing to offer. The compiler checks that with vectors.
template <class T, class Test>
bool all_in_block(const T* x, const Test& passes) {
  OrderKey<T> all = ~OrderKey<T>{0};
#pragma GCC unroll 8
  for (int64_t i = 0; i < kBlock; ++i) all &= passes(x[i]) ? ~OrderKey<T>{0} : 0;
  return all != 0;
}

template <class T, class Entry>
const Entry* select(const T* x, int64_t length, int64_t stride, OrderKey<T> flip,
                    Best<Entry> best) {
  using Key = OrderKey<T>;

  InterruptionMeter meter;
  for (int64_t first = 0; first < length; first += kBlock) {
    meter.spend(kBlock);
    const int64_t count = std::min(kBlock, length - first);
    if (stride == 1 && count == kBlock && best.bar() != ~Entry{0}) {
      const T bar = x[static_cast<Key>(best.bar())];
      if (flip != 0 ? all_in_block(x + first, [bar](T each) { return each <= bar; })
                    : all_in_block(x + first, [bar](T each) { return each >= bar; })) {
        continue;
      }
    }
    std::array<Entry, kBlock> offers;
    size_t found = 0;
    for (int64_t i = first; i < first + count; ++i) {
      offers[found] = Entry{order_key(x[i * stride]) ^ flip} << kHalf<Entry> | i;
      found += offers[found] < best.bar() ? 1 : 0;
    }
    for (const Entry entry : std::span(offers).first(found)) best.offer(entry);
  }
  return best.sorted();
}

template <class T>
Kernel top_k_of(const AroundAxis& x, int64_t k, bool largest) {
  using Key = OrderKey<T>;
  using Entry = std::conditional_t<sizeof(Key) == 4, uint64_t, unsigned __int128>;
  require(x.length < std::numeric_limits<Key>::max(), "an axis of {} is too long", x.length);
  return [x, k, flip = largest ? ~Key{0} : 0](Run& run) {
    const int64_t room = round_up(Best<Entry>::room(k), kAlignment);
    auto* memory = run.scratch<Entry>(checked_product(room, run.pool().threads()));
    T* values = run.out<T>(0);
    auto* positions = run.out<int64_t>(1);
    const auto select_range = [&](int64_t line, int64_t last, size_t thread) {
      for (; line < last; ++line) {
        const int64_t column = line % x.inner;
        const T* source = run.in<T>(0) + (line - column) * x.length + column;
        const Entry* best =
            select(source, x.length, x.inner, flip, Best<Entry>(memory + thread * room, k));
        for (int64_t i = 0, at = (line - column) * k + column; i < k; ++i, at += x.inner) {
          const auto position = static_cast<int64_t>(static_cast<Key>(best[i]));
          if (values != nullptr) values[at] = source[position * x.inner];
          if (positions != nullptr) positions[at] = position;
        }
      }
    };
    run.pool().for_ranges(x.outer * x.inner, 0.3 * x.length + 20.0 * k, select_range);
  };
}

Shape top_shape(const Infer& op) {
  Shape shape = op.shape(0);
  int64_t& length = shape[resolve_axis(op.attributes().integer("axis"), shape.size())];
  const int64_t k = op.has_input(1) ? integer_in(op, 1) : op.attributes().integer("k");
  require(!is_known(k) || (k >= 0 && (k <= length || !is_known(length))),
          "cannot take {} elements from an axis of {}", k, std::max<int64_t>(length, 0));
  length = k;
  return shape;
}

void infer_top_k(const Infer& op) {
  op.output(0, op.dtype(0), top_shape(op));
  op.output(1, DType::int64, top_shape(op));
}

Kernel top_k(Prepare& op) {
  const DType dtype = op.dtype(0);
  if (size_of(dtype) < 4) return computed_in(op, is_float(dtype) ? DType::float32 : DType::int32);
  if (dtype == DType::uint32) return computed_in(op, DType::int64);
  const Shape shape = top_shape(op);
  const size_t axis = resolve_axis(op.attributes().integer("axis"), shape.size());
  const AroundAxis x(op.shape(0), axis);
  const int64_t k = shape[axis];
  const bool largest = op.attributes().integer_or("largest", 1) != 0;
  if (k == 1 && largest) {
    Composite graph(op);
    const Attributes along = {{"axis", static_cast<int64_t>(axis)}};
    const ValueId positions = graph.add("ArgMax", {graph.input(0)}, along);
    return graph.finish(
        {graph.add("GatherElements", {graph.input(0), positions}, along), positions});
  }
  if (x.inner >= kBlock && x.length >= kBlock) {
    // Most of a row can be skipped a block at a time, which repays turning columns into rows.
    Shape order = all_axes(shape.size());
    std::swap(order[axis], order.back());
    Composite graph(op);
    const std::vector<ValueId> best =
        graph.add_many(2, "TopK", {graph.transpose(graph.input(0), order), graph.integers({k})},
                       {{"largest", largest ? 1 : 0}});
    return graph.finish({graph.transpose(best[0], order), graph.transpose(best[1], order)});
  }
  infer_top_k(op);
  if (shape.elements() == 0) return {};
  return dispatch<float, double, int32_t, int64_t, uint64_t>(
      dtype, [&]<class T>(T) { return top_k_of<T>(x, k, largest); });
}

constexpr OpRow kRows[] = {
    {"TopK", {1, 10, 11, 24}, top_k, {infer_top_k}, "ArgMax GatherElements Transpose"}};

}  // namespace

std::span<const OpRow> top_k_ops() { return selected<kRows>(); }

}  // namespace onnxrun
