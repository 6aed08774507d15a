// TopK, by a partial sort.

#include <utility>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families.hpp"
#include "ops/sorting/order_key.hpp"

namespace onnxrun {
namespace {

// An entry holds an order key in its upper half and a position in its lower, so that the least
// entry is the best element, and the earlier of two equal ones.
template <class Entry>
constexpr int kHalf = sizeof(Entry) * 4;

// Sorts entries by the bytes of their keys, lowest first. That is stable and does not branch.
template <class Entry>
void radix_sort(Entry* entries, Entry* spare, int64_t count) {
  Entry* from = entries;
  for (int bit = kHalf<Entry>; bit < 2 * kHalf<Entry>; bit += 8) {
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

  Best(Entry* memory, int64_t k) : entries_(memory), k_(k) {}

  // No entry from this on can be among the k.
  Entry bar() const { return bar_; }

  void offer(Entry entry) {
    if (k_ > kFew) {
      entries_[count_++] = entry;
      if (count_ == kSlack * k_) prune();
      return;
    }
    int64_t at = count_ < k_ ? count_++ : k_ - 1;
    for (; at > 0 && entries_[at - 1] > entry; --at) entries_[at] = entries_[at - 1];
    entries_[at] = entry;
    if (count_ == k_) bar_ = entries_[k_ - 1];
  }

  const Entry* sorted() {
    if (k_ > kFew) radix_sort(entries_, entries_ + kSlack * k_, count_);
    return entries_;
  }

 private:
  // Up to this many are kept in order by insertion. More are collected, and pruned now and then.
  static constexpr int64_t kFew = 32;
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

template <class T, class Entry>
const Entry* select(const T* x, int64_t length, int64_t stride, OrderKey<T> flip,
                    Best<Entry> best) {
  using Key = OrderKey<T>;
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < length; first += kBlock) {
    const int64_t count = std::min(kBlock, length - first);
    if (stride == 1 && count == kBlock) {
      // Once the bar is high most blocks have nothing to offer, which vectors can tell.
      const auto bar = static_cast<Key>(best.bar() >> kHalf<Entry>);
      Key hopeful = best.bar() == ~Entry{0} ? 1 : 0;
      for (int64_t i = 0; i < kBlock; ++i)
        hopeful |= (order_key(x[first + i]) ^ flip) < bar ? 1 : 0;
      if (hopeful == 0) continue;
    }
    for (int64_t i = first; i < first + count; ++i) {
      const Entry entry = Entry{order_key(x[i * stride]) ^ flip} << kHalf<Entry> | i;
      if (entry < best.bar()) best.offer(entry);
    }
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
    auto* memory = run.scratch<Entry>(room * run.pool().threads());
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

Kernel top_k(Prepare& op) {
  const DType dtype = op.dtype(0);
  if (size_of(dtype) < 4 || dtype == DType::uint32) return widen(op, Widen::numbers);
  Shape shape = op.shape(0);
  const size_t axis = resolve_axis(op.attributes().integer("axis"), shape.size());
  const AroundAxis x(shape, axis);
  const int64_t k = op.has_input(1) ? to_integer(op.read(1)) : op.attributes().integer("k");
  require(k >= 0 && k <= x.length, "cannot take {} elements from an axis of {}", k, x.length);
  shape[axis] = k;
  op.output(0, dtype, shape);
  op.output(1, DType::int64, shape);
  if (shape.elements() == 0) return {};
  const bool largest = op.attributes().integer_or("largest", 1) != 0;
  return dispatch<float, double, int32_t, int64_t, uint64_t>(
      dtype, [&]<class T>(T) { return top_k_of<T>(x, k, largest); });
}

constexpr OpRow kRows[] = {{"TopK", {1, 10, 11, 24}, top_k}};

}  // namespace

std::span<const OpRow> top_k_ops() { return selected<kRows>(); }

}  // namespace onnxrun
