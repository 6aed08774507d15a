// The three tree operators: two ways to describe trees, and what becomes of the scores.

#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "ops/common/key_index.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/ml/forest.hpp"

namespace onnxrun {
namespace {

using Test = Trees::Split::Test;

/// One of several lists that go together. An optional one may be absent, and is then empty.
std::span<const int64_t> list(const Attributes& attributes, std::string_view name, size_t size,
                              bool optional = false) {
  const auto values = attributes.integers(name);
  require(values.size() == size || (optional && values.empty()), "{} has {} values, not {}", name,
          values.size(), size);
  return values;
}

/// Numbers given as a list, as a tensor, or as a tensor under the name with "_as_tensor".
std::vector<double> numbers(const Attributes& attributes, const std::string& name) {
  const Tensor* values = find_any(attributes, {name, name + "_as_tensor"});
  return values == nullptr ? std::vector<double>() : to_reals(*values);
}

uint32_t checked_target(int64_t target, size_t targets) {
  require(target >= 0 && target < targets, "a leaf votes for {}, but there are {} scores", target,
          targets);
  return target;
}

/// Finds a node of the older operators by its tree's id and its own.
class NodeIds {
 public:
  NodeIds(std::span<const int64_t> trees, std::span<const int64_t> nodes)
      : trees_(trees), nodes_(nodes), order_(nodes.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto less = [this](int32_t a, int32_t b) { return id(a) < id(b); };
    if (!std::ranges::is_sorted(order_, less)) std::ranges::sort(order_, less);
    for (size_t i = 1; i < order_.size(); ++i) {
      require(less(order_[i - 1], order_[i]), "tree {} has node {} twice", trees[order_[i]],
              nodes[order_[i]]);
    }
  }

  /// `near` is another node of the same tree, if one is known.
  size_t find(int64_t tree, int64_t node, size_t near) const {
    const std::pair wanted(tree, node);
    // Converters number each tree's nodes in the order in which they list them.
    if (near < nodes_.size()) {
      const size_t guess = near + (node - nodes_[near]);
      if (guess < nodes_.size() && id(guess) == wanted) return guess;
    }
    const auto at = std::ranges::partition_point(order_, [&](int32_t i) { return id(i) < wanted; });
    require(at != order_.end() && id(*at) == wanted, "tree {} has no node {}", tree, node);
    return *at;
  }

 private:
  std::pair<int64_t, int64_t> id(size_t index) const { return {trees_[index], nodes_[index]}; }

  std::span<const int64_t> trees_;
  std::span<const int64_t> nodes_;
  std::vector<int32_t> order_;
};

/// Reads the votes that the attributes `prefix`_* list. Returns each node as a leaf.
std::vector<Trees::Branch> read_votes(Trees& trees, const Attributes& attributes,
                                      const std::string& prefix, const NodeIds& ids, size_t nodes) {
  const std::vector<double> weights = numbers(attributes, prefix + "_weights");
  const auto tree_ids = list(attributes, prefix + "_treeids", weights.size());
  const auto node_ids = list(attributes, prefix + "_nodeids", weights.size());
  const auto targets = list(attributes, prefix + "_ids", weights.size());

  // A counting sort by leaf, after the one vote that all leaves without any share.
  std::vector<int32_t> voters(weights.size());
  std::vector<int32_t> starts(nodes + 1);
  for (size_t i = 0; i < weights.size(); ++i) {
    voters[i] = ids.find(tree_ids[i], node_ids[i], i == 0 ? 0 : voters[i - 1]);
    ++starts[voters[i] + 1];
  }
  starts[0] = 1;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  trees.votes.assign(weights.size() + 1, {0, static_cast<uint32_t>(trees.targets), true});
  std::vector<int32_t> next = starts;
  for (size_t i = 0; i < weights.size(); ++i) {
    const int32_t at = next[voters[i]]++;
    trees.votes[at] = {weights[i], checked_target(targets[i], trees.targets),
                       at + 1 == starts[voters[i] + 1]};
  }
  std::vector<Trees::Branch> leaves(nodes);
  for (size_t i = 0; i < nodes; ++i) leaves[i] = ~(starts[i] == starts[i + 1] ? 0 : starts[i]);
  return leaves;
}

/// Trees as TreeEnsembleClassifier and TreeEnsembleRegressor list them.
Trees read_nodes(const Attributes& attributes, const std::string& vote_prefix, size_t targets) {
  Trees trees{.thresholds = numbers(attributes, "nodes_values"), .targets = targets};
  const auto modes = attributes.texts("nodes_modes");
  const size_t count = modes.size();
  require(trees.thresholds.size() == count, "nodes_values has {} values, not {}",
          trees.thresholds.size(), count);
  const auto tree_ids = list(attributes, "nodes_treeids", count);
  const auto features = list(attributes, "nodes_featureids", count);
  const auto if_true = list(attributes, "nodes_truenodeids", count);
  const auto if_false = list(attributes, "nodes_falsenodeids", count);
  const auto nan_is_true = list(attributes, "nodes_missing_value_tracks_true", count, true);
  const NodeIds ids(tree_ids, list(attributes, "nodes_nodeids", count));
  std::vector<Trees::Branch> branches = read_votes(trees, attributes, vote_prefix, ids, count);

  static constexpr std::array<std::string_view, 6> kTests{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                          "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == std::string_view("LEAF")) continue;
    const size_t test = std::ranges::find(kTests, modes[i]) - kTests.begin();
    require(test < kTests.size(), "nodes_modes holds \"{}\"", modes[i]);
    branches[i] = trees.splits.size();
    trees.splits.push_back({static_cast<Test>(test),
                            !nan_is_true.empty() && nan_is_true[i] != 0,
                            features[i],
                            {&trees.thresholds[i], 1}});
  }
  std::vector<uint8_t> is_child(count);
  for (size_t i = 0; i < count; ++i) {
    if (branches[i] < 0) continue;
    const size_t yes = ids.find(tree_ids[i], if_true[i], i);
    const size_t no = ids.find(tree_ids[i], if_false[i], i);
    is_child[yes] = is_child[no] = 1;
    trees.splits[branches[i]].if_true = branches[yes];
    trees.splits[branches[i]].if_false = branches[no];
  }

  // A tree's root is the first of its nodes that no other leads to.
  std::vector<int32_t> tree_of(count);
  KeyIndex(Tensor::view(tree_ids, {std::ssize(tree_ids)}))
      .find(DType::int64, tree_ids.data(), count, tree_of.data());
  std::vector<uint8_t> has_root(count);
  for (size_t i = 0; i < count; ++i) {
    if (!is_child[i] && !std::exchange(has_root[tree_of[i]], 1)) trees.roots.push_back(branches[i]);
  }
  for (const int32_t tree : tree_of) require(has_root[tree], "a tree has a cycle");
  return trees;
}

/// Trees as TreeEnsemble lists them.
Trees read_splits(const Attributes& attributes, size_t targets) {
  Trees trees{.thresholds = numbers(attributes, "nodes_splits"),
              .members = numbers(attributes, "membership_values"),
              .targets = targets};
  const std::vector<double> weights = numbers(attributes, "leaf_weights");
  const auto voted = list(attributes, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    trees.votes.push_back({weights[i], checked_target(voted[i], targets), true});
  }
  const size_t count = trees.thresholds.size();
  const auto branch = [&](int64_t index, int64_t is_leaf) -> Trees::Branch {
    require(index >= 0 && index < (is_leaf ? weights.size() : count), "there is no {} {}",
            is_leaf ? "leaf" : "node", index);
    return is_leaf ? ~index : index;
  };
  for (const int64_t root : attributes.integers("tree_roots")) {
    trees.roots.push_back(branch(root, 0));
  }

  const std::vector<int64_t> tests = to_integers(attributes.tensor("nodes_modes"));
  require(tests.size() == count, "nodes_modes has {} values, not {}", tests.size(), count);
  const auto features = list(attributes, "nodes_featureids", count);
  const auto if_true = list(attributes, "nodes_truenodeids", count);
  const auto if_false = list(attributes, "nodes_falsenodeids", count);
  const auto true_is_leaf = list(attributes, "nodes_trueleafs", count);
  const auto false_is_leaf = list(attributes, "nodes_falseleafs", count);
  const auto nan_is_true = list(attributes, "nodes_missing_value_tracks_true", count, true);
  std::span<double> sets = trees.members;
  for (size_t i = 0; i < count; ++i) {
    require(tests[i] >= 0 && tests[i] <= 6, "nodes_modes holds {}", tests[i]);
    std::span<double> values(&trees.thresholds[i], 1);
    if (static_cast<Test>(tests[i]) == Test::member) {
      require(!sets.empty(), "membership_values has too few sets");
      const auto end = std::ranges::find_if(sets, [](double x) { return std::isnan(x); });
      std::sort(sets.begin(), end);
      values = {sets.begin(), std::unique(sets.begin(), end)};
      sets = {end + (end != sets.end()), sets.end()};
    }
    trees.splits.push_back(
        {static_cast<Test>(tests[i]), !nan_is_true.empty() && nan_is_true[i] != 0, features[i],
         values, branch(if_true[i], true_is_leaf[i]), branch(if_false[i], false_is_leaf[i])});
  }
  return trees;
}

struct Ensemble {
  Forest forest;
  /// Added to each row's scores.
  std::vector<double> base;
  /// For two classes that share one score: which target it is, and what the two add up to.
  int shared_target = -1;
  double total = 0;
};

/// Builds the ensemble once for the Model, from what read() returns.
const Ensemble* shared_ensemble(Prepare& op, FeatureRows x, FunctionRef<Trees()> read,
                                bool classifies = false) {
  const Ensemble* ensemble = op.shared(op.dtype(0) == DType::float32, [&] {
    const Trees trees = read();
    Ensemble built{Forest(trees, op.dtype(0)), numbers(op.attributes(), "base_values")};
    require(built.base.size() <= 1 || built.base.size() == trees.targets,
            "there are {} base values for {} scores", built.base.size(), trees.targets);
    if (built.base.size() == 1) built.base.resize(trees.targets, built.base[0]);
    if (!classifies || trees.targets != 2 || trees.votes.size() < 2) return built;

    // Converters write a binary model with votes for one class only, and mean the second. The
    // score is its probability if it can be one, and otherwise a margin.
    const std::span votes = std::span(trees.votes).subspan(1);
    const auto same_target = [&](const Trees::Vote& v) { return v.target == votes[0].target; };
    if (!std::ranges::all_of(votes, same_target)) return built;
    built.shared_target = votes[0].target;
    const PostTransform transform = post_transform_of(op.attributes());
    built.total = transform == PostTransform::probit ||
                  (transform == PostTransform::none &&
                   std::ranges::all_of(votes, [](const Trees::Vote& v) { return v.weight >= 0; }));
    return built;
  });
  require(ensemble->forest.features() <= x.features, "the trees read {} features of only {}",
          ensemble->forest.features(), x.features);
  return ensemble;
}

/// The kernel that writes [N,targets] scores: the first output, or with `labels` the second.
Kernel score_rows(const Ensemble* ensemble, FeatureRows x, size_t targets, PostTransform transform,
                  std::optional<ClassLabels> labels = {}) {
  return [=](Run& run) {
    const size_t output = labels ? 1 : 0;
    ensemble->forest.score(run, x, [&](size_t first, size_t rows, double* scores) {
      for (size_t row = first; row < first + rows; ++row, scores += targets + 1) {
        for (size_t i = 0; i < ensemble->base.size(); ++i) scores[i] += ensemble->base[i];
        if (ensemble->shared_target >= 0) {
          scores[1] = static_cast<float>(scores[ensemble->shared_target]);
          scores[0] = ensemble->total - scores[1];
        }
        if (labels) labels->write_best(run, row, scores);
        if (!run.has_output(output)) continue;
        if (run.output(output).dtype() == DType::float32) {
          std::copy_n(scores, targets, run.out<float>(output) + row * targets);
        } else {
          std::copy_n(scores, targets, run.out<double>(output) + row * targets);
        }
      }
    });
    apply(transform, run, output);
  };
}

/// n_targets, or else as many as the leaves vote for.
int64_t count_targets(const Attributes& attributes, std::string_view voted) {
  int64_t needed = 1;
  for (const int64_t target : attributes.integers(voted)) needed = std::max(needed, target + 1);
  const int64_t targets = attributes.integer_or("n_targets", needed);
  require(targets > 0 && targets <= (1 << 24), "there cannot be {} targets", targets);
  return targets;
}

Kernel tree_ensemble(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const FeatureRows x(op.shape(0));
  const int64_t targets =
      *op.shared(-1, [&] { return count_targets(attributes, "leaf_targetids"); });
  const int64_t aggregate = attributes.integer("aggregate_function");
  const int64_t transform = attributes.integer("post_transform");
  require(aggregate >= 0 && aggregate <= 3, "aggregate_function cannot be {}", aggregate);
  require(transform >= 0 && transform <= 4, "post_transform cannot be {}", transform);
  const Ensemble* ensemble = shared_ensemble(op, x, [&] {
    Trees trees = read_splits(attributes, targets);
    trees.aggregate = static_cast<Trees::Aggregate>(aggregate);
    return trees;
  });
  state_targets(op, op.dtype(0), targets);
  return score_rows(ensemble, x, targets, static_cast<PostTransform>(transform));
}

Kernel tree_regressor(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const FeatureRows x(op.shape(0));
  const int64_t targets = *op.shared(-1, [&] { return count_targets(attributes, "target_ids"); });
  const Ensemble* ensemble = shared_ensemble(op, x, [&] {
    Trees trees = read_nodes(attributes, "target", targets);
    trees.aggregate = static_cast<Trees::Aggregate>(
        attributes.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
    return trees;
  });
  state_targets(op, DType::float32, targets);
  return score_rows(ensemble, x, targets, post_transform_of(attributes));
}

Kernel tree_classifier(Prepare& op) {
  const FeatureRows x(op.shape(0));
  const ClassLabels labels(op, x.rows);
  const Ensemble* ensemble = shared_ensemble(
      op, x, [&] { return read_nodes(op.attributes(), "class", labels.size()); }, true);
  infer_classifier(op);
  return score_rows(ensemble, x, labels.size(), post_transform_of(op.attributes()), labels);
}

void infer_ensemble(const Infer& op) {
  state_targets(op, op.dtype(0), count_targets(op.attributes(), "leaf_targetids"));
}

void infer_regressor(const Infer& op) {
  state_targets(op, DType::float32, count_targets(op.attributes(), "target_ids"));
}

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:TreeEnsemble", {5}, widened<tree_ensemble>, {infer_ensemble}},
    {"ai.onnx.ml:TreeEnsembleClassifier", {1, 3}, tree_classifier, {infer_classifier}},
    {"ai.onnx.ml:TreeEnsembleRegressor", {1, 3}, tree_regressor, {infer_regressor}},
};

}  // namespace

std::span<const OpRow> tree_ops() { return selected<kRows>(); }

}  // namespace onnxrun
