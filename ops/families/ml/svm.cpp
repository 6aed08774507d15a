// Support vector machines.

#include <cmath>
#include <numeric>

#include "ops/families/families.hpp"
#include "ops/families/ml/linear.hpp"
#include "ops/kernels/similarity.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// Support vectors in consecutive groups, with `columns` rows of coefficients over all of them.
class SupportVectors {
 public:
  SupportVectors(const Attributes& attributes, std::span<const int64_t> groups, size_t columns,
                 size_t count, size_t features)
      : vectors_(attributes.reals("support_vectors").data(), count, features, features),
        columns_(columns) {
    similarity_.kind = static_cast<Similarity::Kind>(
        attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
    if (const auto parameters = attributes.reals("kernel_params"); !parameters.empty()) {
      require(parameters.size() == 3, "kernel_params has {} values, not 3", parameters.size());
      similarity_ = {similarity_.kind, parameters[0], parameters[1], parameters[2]};
    }
    const float* coefficients = attributes.reals("coefficients").data();
    for (const int64_t size : groups) {
      coefficients_.emplace_back(coefficients, columns, size, count);
      coefficients += size;
    }
  }

  /// Calls finish(row, sums, work) for each row, where sums[group * columns + column] weighs one
  /// group's similarities with one row of coefficients, and `work` has `work_size` floats.
  void for_each_row(const Run& run, FeatureRows x, size_t work_size,
                    FunctionRef<void(size_t, const float*, float*)> finish) const {
    constexpr size_t kBlock = 24;
    const size_t stride = round_up(vectors_.matrix.columns, float_lanes());
    const size_t sums = checked_product(coefficients_.size(), columns_);
    const size_t each =
        round_up(checked_product(kBlock, stride + sums + x.features) + work_size, kAlignment);
    float* scratch = run.scratch<float>(checked_product(each, run.pool().threads()));
    const double cost = kBlock * (20 + stride * (x.features + 20) / 50.0);
    run.pool().for_ranges(
        ceil_div<size_t>(x.rows, kBlock), cost, [&](size_t first, size_t last, size_t thread) {
          float* similar = scratch + thread * each;
          float* weighed = similar + kBlock * stride;
          float* room = weighed + kBlock * sums;
          for (size_t row = first * kBlock; row < last * kBlock; row += kBlock) {
            const size_t rows = std::min<size_t>(kBlock, x.rows - row);
            similarities(similarity_, input_as(run, 0, row * x.features, rows * x.features, room),
                         rows, vectors_.matrix, similar);
            for (size_t group = 0, start = 0; group < coefficients_.size(); ++group) {
              const PackedMatrix& matrix = coefficients_[group].matrix;
              multiply({rows, similar + start, stride, matrix, weighed + group * columns_, sums});
              start += matrix.depth;
            }
            for (size_t i = 0; i < rows; ++i) finish(row + i, weighed + i * sums, room);
          }
        });
  }

 private:
  Similarity similarity_;
  Columns vectors_;
  size_t columns_;
  std::vector<Columns> coefficients_;
};

const SupportVectors* support_vectors(Prepare& op, FeatureRows x, std::span<const int64_t> groups,
                                      size_t columns) {
  const Attributes& attributes = op.attributes();
  const size_t values = attributes.reals("support_vectors").size();
  size_t count = 0;
  for (const int64_t size : groups) {
    require(size >= 0 && size <= values, "there cannot be {} support vectors", size);
    count += size;
  }
  require(values % count == 0 && values / count == x.features,
          "{} support vectors with {} values in all do not fit {} features", count, values,
          x.features);
  require(attributes.reals("coefficients").size() == columns * count,
          "{} support vectors need {} coefficients", count, columns * count);
  return op.shared(x.features,
                   [&] { return SupportVectors(attributes, groups, columns, count, x.features); });
}

void infer_regressor(const Infer& op) { state_targets(op, DType::float32, 1); }

Kernel svm_regressor(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const auto rho = attributes.reals("rho");
  require(!rho.empty(), "the attribute rho is missing");
  Kernel score;
  if (const int64_t count = attributes.integer("n_supports"); count == 0) {
    score = regress_linearly(op, 1, rho.first(1));
  } else {
    const FeatureRows x(op.shape(0));
    infer_regressor(op);
    score = [x, rho, machine = support_vectors(op, x, {&count, 1}, 1)](Run& run) {
      machine->for_each_row(run, x, 0, [&](size_t row, const float* sums, float*) {
        run.out<float>(0)[row] = sums[0] + rho[0];
      });
    };
  }
  return [score = std::move(score), one_class = attributes.integer("one_class") != 0,
          transform = post_transform_of(attributes)](Run& run) {
    score(run);
    if (one_class) {
      for (float& y : run.output(0).data<float>()) y = y > 0 ? 1 : -1;
    }
    apply(transform, run, 0);
  };
}

/// Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004), which
/// minimises p'Qp one coordinate at a time. It stops where LIBSVM does, since that shows in the
/// result. wins[i * k + j] is the chance of i against j; `q` has room for k * (k + 1).
void couple_probabilities(size_t k, const float* wins, float* q, float* p) {
  float* qp = q + k * k;
  for (size_t i = 0; i < k; ++i) {
    float diagonal = 0;
    for (size_t j = 0; j < k; ++j) {
      if (j == i) continue;
      q[i * k + j] = -wins[i * k + j] * wins[j * k + i];
      diagonal += wins[j * k + i] * wins[j * k + i];
    }
    q[i * k + i] = diagonal;
    p[i] = 1.0F / k;
  }
  for (size_t round = 0; round < std::max<size_t>(100, k); ++round) {
    float objective = 0;
    for (size_t i = 0; i < k; ++i) {
      qp[i] = std::inner_product(p, p + k, q + i * k, 0.0F);
      objective += p[i] * qp[i];
    }
    if (std::none_of(qp, qp + k, [&](float v) { return std::abs(v - objective) >= 0.005F / k; })) {
      return;
    }
    for (size_t i = 0; i < k; ++i) {
      const float step = (objective - qp[i]) / q[i * k + i];
      const float shrink = 1 / (1 + step);
      p[i] += step;
      objective = (objective + step * (step * q[i * k + i] + 2 * qp[i])) * shrink * shrink;
      for (size_t j = 0; j < k; ++j) {
        qp[j] = (qp[j] + step * q[i * k + j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
}

bool is_linear(const Attributes& attributes) {
  const auto groups = attributes.integers("vectors_per_class");
  return std::ranges::count(groups, 0) == std::ssize(groups);
}

/// Without probabilities, more than two classes have a score for each pair.
size_t count_scores(const Attributes& attributes, size_t classes) {
  const bool by_pairs = !is_linear(attributes) && attributes.reals("prob_a").empty() && classes > 2;
  return by_pairs ? classes * (classes - 1) / 2 : classes;
}

void infer_svm_classifier(const Infer& op) {
  const int64_t rows = FeatureRows(op.shape(0)).rows;
  const size_t scores = count_scores(op.attributes(), ClassLabels(op, rows).size());
  op.output(1, DType::float32, {rows, static_cast<int64_t>(scores)});
}

/// A machine for each pair of classes, which vote.
Kernel svm_classifier(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const auto rho = attributes.reals("rho");
  const auto groups = attributes.integers("vectors_per_class");
  if (is_linear(attributes)) return classify_linearly(op, rho);

  const FeatureRows x(op.shape(0));
  const ClassLabels labels(op, x.rows);
  const size_t k = labels.size();
  const size_t pairs = k * (k - 1) / 2;
  require(k >= 2 && groups.size() == k && rho.size() == pairs,
          "{} classes do not fit {} vectors_per_class and {} values of rho", k, groups.size(),
          rho.size());
  const auto slope = attributes.reals("prob_a");
  const auto shift = attributes.reals("prob_b");
  require(slope.size() == shift.size() && (slope.empty() || slope.size() == pairs),
          "prob_a and prob_b must each have {} values", pairs);
  const SupportVectors* machine = support_vectors(op, x, groups, k - 1);
  const size_t columns = count_scores(attributes, k);
  infer_svm_classifier(op);

  return [=, transform = post_transform_of(attributes)](Run& run) {
    const auto decide = [&](size_t row, const float* sums, float* work) {
      float* votes = work;
      float* wins = work + k;
      float* scores = run.has_output(1) ? run.out<float>(1) + row * columns : nullptr;
      std::fill_n(votes, k, 0.0F);
      for (size_t i = 0, pair = 0; i < k; ++i) {
        for (size_t j = i + 1; j < k; ++j, ++pair) {
          const float decision = sums[i * (k - 1) + j - 1] + sums[j * (k - 1) + i] + rho[pair];
          ++votes[decision > 0 ? i : j];
          if (scores == nullptr) continue;
          if (!slope.empty()) {
            const float chance = 1 / (1 + std::exp(decision * slope[pair] + shift[pair]));
            wins[i * k + j] = std::clamp(chance, 1e-7F, 1 - 1e-7F);
            wins[j * k + i] = 1 - wins[i * k + j];
          } else if (k == 2) {
            scores[0] = -decision;
            scores[1] = decision;
          } else {
            scores[pair] = decision;
          }
        }
      }
      labels.write_best(run, row, votes);
      if (scores != nullptr && !slope.empty()) couple_probabilities(k, wins, wins + k * k, scores);
    };
    machine->for_each_row(run, x, 2 * k * (k + 1), decide);
    apply(transform, run, 1);
  };
}

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:SVMClassifier", {1}, svm_classifier, {infer_svm_classifier}},
    {"ai.onnx.ml:SVMRegressor", {1}, svm_regressor, {infer_regressor}},
};

}  // namespace

std::span<const OpRow> svm_ops() { return selected<kRows>(); }

}  // namespace onnxrun
