#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/families/ml/common.hpp"

namespace onnxrun {

/// Decision trees as a model describes them. Branches may share a subtree.
struct Trees {
  /// An index into `splits`, or the complement of the index of a leaf's first vote.
  using Branch = int32_t;

  struct Split {
    /// Numbered as in TreeEnsemble.
    enum class Test : uint8_t { at_most, below, at_least, above, equal, unequal, member };
    Test test;
    bool nan_is_true;
    int64_t feature;
    /// The threshold, or the members of the set.
    std::span<const double> values;
    Branch if_true;
    Branch if_false;
  };
  struct Vote {
    double weight;
    uint32_t target;
    /// Whether it is its leaf's last.
    bool last;
  };
  /// Numbered as in TreeEnsemble.
  enum class Aggregate : uint8_t { average, sum, min, max };

  std::vector<Split> splits;
  /// What the splits' values point into.
  std::vector<double> thresholds;
  std::vector<double> members;
  /// A leaf that has no votes of its own votes for the spare target after the last.
  std::vector<Vote> votes;
  std::vector<Branch> roots;
  size_t targets = 0;
  Aggregate aggregate = Aggregate::sum;
};

/// Trees compiled for walking several at once without a branch, since on fresh data a CPU guesses
/// every other one wrong. Features become unsigned keys in the same order, with NaN at either end,
/// so that every kind of split becomes one or more steps of the one form `key > threshold`.
class Forest {
 public:
  /// `input` is the type of the features. Throws if a tree has a cycle.
  Forest(const Trees& trees, DType input);

  /// One more than the highest feature that is read.
  int64_t features() const { return features_; }

  /// Takes a stretch of rows with their scores, which it may change. A row has targets + 1 of them.
  using Finish = FunctionRef<void(size_t first_row, size_t rows, double* scores)>;
  /// Scores the rows of the first input.
  void score(const Run& run, FeatureRows x, Finish finish) const;

 private:
  class Builder;

  /// A step leads to `next`, or to the one after it if the key is above the threshold. A leaf reads
  /// column 0, whose key is 0, and leads to itself; its threshold is its first vote.
  template <class Key>
  struct Step {
    Key threshold;
    uint32_t column;
    uint32_t next;
  };
  struct Column {
    int64_t feature;
    bool nan_is_highest;
  };
  struct Root {
    uint32_t step;
    uint32_t depth;
  };

  template <class Key>
  void score(const Step<Key>* steps, const Run& run, FeatureRows x, Finish finish) const;
  template <class T, class Key>
  void make_keys(const T* x, size_t features, size_t rows, Key* keys) const;
  template <class Key>
  void add_votes(const Step<Key>* steps, const Key* keys, size_t rows, double* scores) const;
  void add_leaf(size_t first_vote, double* scores) const;

  /// For float32 features, and for the other types.
  std::vector<Step<uint32_t>> narrow_;
  std::vector<Step<uint64_t>> wide_;
  std::vector<Column> columns_;
  std::vector<Root> roots_;
  std::vector<Trees::Vote> votes_;
  size_t width_;
  Trees::Aggregate aggregate_;
  int64_t features_ = 0;
};

}  // namespace onnxrun
