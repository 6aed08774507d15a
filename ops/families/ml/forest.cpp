#include "ops/families/ml/forest.hpp"

#include <cmath>
#include <unordered_map>
#include <utility>

#include "ops/families/sorting/order_key.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// The walks that proceed side by side, to hide the latency of a step's loads. Keys are laid out as
/// [group of rows][column][lane].
constexpr size_t kLanes = 8;

/// Takes each lane from its step to a leaf. Lane i reads its keys at an offset of i * kKeyStride.
template <size_t kKeyStride, class Step, class Key>
[[gnu::always_inline]] inline void walk(const Step* steps, const Key* keys, uint32_t depth,
                                        std::array<uint32_t, kLanes>& at) {
  for (uint32_t moving = 1; depth > 0 && moving != 0; --depth) {
    moving = 0;
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const Step& step = steps[at[lane]];
      moving |= step.column;
      at[lane] = step.next + (step.threshold < (keys + lane * kKeyStride)[step.column]);
    }
  }
}

}  // namespace

class Forest::Builder {
 public:
  Builder(Forest& forest, const Trees& trees, bool narrow)
      : forest_(forest), trees_(trees), narrow_(narrow), built_(trees.splits.size()) {}

  Root add_tree(Trees::Branch root) {
    std::vector<Trees::Branch> path;
    const auto descend = [&](Trees::Branch branch) {
      if (branch < 0 || built_[branch].state == State::done) return false;
      require(built_[branch].state == State::unseen, "a tree has a cycle");
      built_[branch].state = State::open;
      path.push_back(branch);
      return true;
    };
    for (descend(root); !path.empty();) {
      const Trees::Split& split = trees_.splits[path.back()];
      if (descend(split.if_true) || descend(split.if_false)) continue;
      built_[path.back()] = lower(split);
      path.pop_back();
    }
    const Subtree tree = subtree(root);
    return {place(tree.step), tree.depth};
  }

 private:
  enum class State : uint8_t { unseen, open, done };
  /// A first step, not yet placed. Copies of it share the steps that it leads to.
  struct Subtree {
    Step<uint64_t> step{};
    uint32_t depth = 0;
    State state = State::unseen;
  };

  Subtree subtree(Trees::Branch branch) const {
    return branch >= 0 ? built_[branch] : Subtree{{static_cast<uint64_t>(~branch)}, 0, State::done};
  }

  uint32_t place(Step<uint64_t> step) {
    const size_t index = forest_.wide_.size();
    require(index < INT32_MAX, "the trees are too large");
    if (step.column == 0) step.next = index;
    forest_.wide_.push_back(step);
    return index;
  }

  /// The highest key of a number at most `bound`, or if `strict`, below it.
  uint64_t cut_at(double bound, bool strict) const {
    const double near = narrow_ ? static_cast<float>(bound) : bound;
    const uint64_t key = narrow_ ? order_key(static_cast<float>(near)) : order_key(near);
    return key - (strict ? near >= bound : near > bound);
  }

  uint32_t column_for(int64_t feature, bool nan_is_highest) {
    require(feature >= 0 && feature < INT32_MAX, "a tree reads feature {}", feature);
    const auto [entry, is_new] =
        column_of_.try_emplace(2 * feature + nan_is_highest, forest_.columns_.size() + 1);
    if (is_new) forest_.columns_.push_back({feature, nan_is_highest});
    forest_.features_ = std::max(forest_.features_, feature + 1);
    return entry->second * kLanes;
  }

  /// Any test cuts the keys into ranges where it is true and false in turn.
  [[gnu::cold]] Subtree lower(const Trees::Split& split) {
    using Test = Trees::Split::Test;
    const Test test = split.test;
    bool starts_true = test == Test::at_most || test == Test::below || test == Test::unequal;
    cuts_.clear();
    for (const double value : split.values) {
      if (std::isnan(value)) {
        starts_true = test == Test::unequal;
        continue;
      }
      if (test != Test::at_most && test != Test::above) cuts_.push_back(cut_at(value, true));
      if (test != Test::below && test != Test::at_least) cuts_.push_back(cut_at(value, false));
    }
    const bool nan_is_highest = split.nan_is_true != starts_true && cuts_.size() % 2 == 1;
    if (split.nan_is_true != starts_true && !nan_is_highest) {
      cuts_.insert(cuts_.begin(), 0);
      starts_true = !starts_true;
    }
    const std::array outcomes{subtree(starts_true ? split.if_true : split.if_false),
                              subtree(starts_true ? split.if_false : split.if_true)};
    return search(0, cuts_.size(), column_for(split.feature, nan_is_highest), outcomes);
  }

  /// A binary search over cuts [first, last).
  [[gnu::cold]] Subtree search(size_t first, size_t last, uint32_t column,
                               const std::array<Subtree, 2>& outcomes) {
    if (first == last) return outcomes[first % 2];
    const size_t middle = (first + last) / 2;
    const Subtree low = search(first, middle, column, outcomes);
    const Subtree high = search(middle + 1, last, column, outcomes);
    const uint32_t next = place(low.step);
    place(high.step);
    return {{cuts_[middle], column, next}, std::max(low.depth, high.depth) + 1, State::done};
  }

  Forest& forest_;
  const Trees& trees_;
  bool narrow_;
  std::vector<Subtree> built_;
  std::vector<uint64_t> cuts_;
  std::unordered_map<int64_t, uint32_t> column_of_;
};

Forest::Forest(const Trees& trees, DType input)
    : votes_(trees.votes), width_(trees.targets + 1), aggregate_(trees.aggregate) {
  Builder builder(*this, trees, input == DType::float32);
  for (const Trees::Branch root : trees.roots) roots_.push_back(builder.add_tree(root));
  if (input != DType::float32) return;
  narrow_.reserve(wide_.size());
  for (const Step<uint64_t>& step : std::exchange(wide_, {})) {
    narrow_.push_back({static_cast<uint32_t>(step.threshold), step.column, step.next});
  }
}

template <class T, class Key>
void Forest::make_keys(const T* x, size_t features, size_t rows, Key* keys) const {
  using Real = std::conditional_t<sizeof(Key) == sizeof(float), float, double>;
  for (size_t row = 0; row < rows; ++row, x += features) {
    Key* key = keys + row / kLanes * kLanes * (columns_.size() + 1) + row % kLanes;
    *key = 0;
    for (const Column& column : columns_) {
      const auto value = static_cast<Real>(x[column.feature]);
      key += kLanes;
      *key = order_key(value) +
             (std::isnan(value) & !column.nan_is_highest);  // The highest wraps to 0.
    }
  }
}

inline void Forest::add_leaf(size_t first_vote, double* scores) const {
  for (const Trees::Vote* vote = &votes_[first_vote];; ++vote) {
    double& score = scores[vote->target];
    if (aggregate_ <= Trees::Aggregate::sum) [[likely]] {
      score += vote->weight;
    } else if (!(aggregate_ == Trees::Aggregate::min ? score <= vote->weight
                                                     : score >= vote->weight)) {
      score = vote->weight;
    }
    if (vote->last) return;
  }
}

// Either way a row's votes are added in the order of the trees, so its score does not depend on
// the rows around it.
template <class Key>
void Forest::add_votes(const Step<Key>* steps, const Key* keys, size_t rows, double* scores) const {
  const size_t keys_per_row = columns_.size() + 1;
  const size_t grouped = rows / kLanes * kLanes;
  std::array<uint32_t, kLanes> at;

  // Whole groups of rows go down one tree together, while it is in cache.
  for (const Root& root : std::span(roots_).first(grouped > 0 ? roots_.size() : 0)) {
    for (size_t row = 0; row < grouped; row += kLanes) {
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) at[lane] = root.step;
      walk<1>(steps, keys + row * keys_per_row, root.depth, at);
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        add_leaf(steps[at[lane]].threshold, scores + (row + lane) * width_);
      }
    }
  }
  // Each row that is left goes down several trees at once.
  for (size_t row = grouped; row < rows; ++row) {
    for (size_t first = 0; first < roots_.size(); first += kLanes) {
      uint32_t depth = 0;
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const Root& root = roots_[std::min(first + lane, roots_.size() - 1)];
        at[lane] = root.step;
        depth = std::max(depth, root.depth);
      }
      walk<0>(steps, keys + grouped * keys_per_row + row % kLanes, depth, at);
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (first + lane >= roots_.size()) break;
        add_leaf(steps[at[lane]].threshold, scores + row * width_);
      }
    }
  }
}

template <class Key>
void Forest::score(const Step<Key>* steps, const Run& run, FeatureRows x, Finish finish) const {
  // A block's keys and scores stay in the second-level cache while the trees pass through it.
  constexpr size_t kBlockBytes = 128 << 10;
  const size_t row_keys = (columns_.size() + 1) * sizeof(Key);
  const size_t row_bytes = row_keys + width_ * sizeof(double);
  const size_t groups = ceil_div<size_t>(x.rows, kLanes);
  const size_t block = kLanes * std::min(ceil_div(kBlockBytes, kLanes * row_bytes), groups);
  const size_t each = round_up(block * row_bytes, kAlignment);
  std::byte* scratch = run.scratch(checked_product(each, run.pool().threads()));
  const bool adds = aggregate_ <= Trees::Aggregate::sum;

  const double cost = kLanes * (columns_.size() + 5.0 * roots_.size() + 5);
  run.pool().for_ranges(groups, cost, [&](size_t first_group, size_t last_group, size_t thread) {
    Key* keys = reinterpret_cast<Key*>(scratch + thread * each);
    auto* room = reinterpret_cast<double*>(scratch + thread * each + block * row_keys);
    const size_t last = std::min<size_t>(last_group * kLanes, x.rows);
    for (size_t first = first_group * kLanes; first < last; first += block) {
      const size_t rows = std::min(block, last - first);
      const auto read = [&]<class T>(T) {
        make_keys(run.in<T>(0) + first * x.features, x.features, rows, keys);
      };
      if constexpr (sizeof(Key) == sizeof(float)) {
        read(float{});
      } else {
        dispatch<double, int64_t, int32_t>(run.dtype(0), read);
      }
      const std::span<double> scores(room, rows * width_);
      std::ranges::fill(scores, adds ? 0 : NAN);
      add_votes(steps, keys, rows, room);
      if (!adds) {
        for (double& score : scores) score = std::isnan(score) ? 0 : score;
      } else if (aggregate_ == Trees::Aggregate::average && !roots_.empty()) {
        for (double& score : scores) score /= roots_.size();
      }
      finish(first, rows, room);
    }
  });
}

void Forest::score(const Run& run, FeatureRows x, Finish finish) const {
  if (run.dtype(0) == DType::float32) {
    score(narrow_.data(), run, x, finish);
  } else {
    score(wide_.data(), run, x, finish);
  }
}

}  // namespace onnxrun
