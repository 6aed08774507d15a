#include "ops/families/ml/common.hpp"

#include <cmath>
#include <numbers>

#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/normalize.hpp"
#include "ops/kernels/similarity.hpp"

namespace onnxrun {
namespace {

/// The inverse of the normal distribution function.
double probit(double p) {
  if (p == 0 || p == 1) return (p - 0.5) * INFINITY;
  // Abramowitz and Stegun's 26.2.22 is within 3e-3, and each Halley step cubes the error.
  const double tail = std::min(p, 1 - p);
  const double t = std::sqrt(-2 * std::log(tail));
  double x = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (int step = 0; step < 2; ++step) {
    const double excess = std::erfc(-x / std::numbers::sqrt2) / 2 - tail;
    const double newton = excess * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
    x -= newton / (1 + x * newton / 2);
  }
  return p < 0.5 ? x : -x;
}

/// Turns the scores that SOFTMAX_ZERO leaves at zero into ones that a softmax does.
template <class T>
void exclude_zeros(std::span<T> row) {
  const auto is_zero = [](T score) { return std::abs(score) <= T{1e-7}; };
  if (!std::ranges::all_of(row, is_zero)) std::ranges::replace_if(row, is_zero, -T{INFINITY});
}

template <class T>
void softmax(T* y, int64_t rows, int64_t columns, const Run& run) {
  constexpr auto kKind = Normalization<T>::Kind::softmax;
  if (rows < 32 || columns >= 16)
    return normalize(Normalization<T>{kKind, rows, columns, 1, y, y}, run.pool());
  // A few classes would leave most of a vector empty, so the rows go into its lanes instead.
  T* turned = run.scratch<T>(rows * columns);
  StridedCopy::transpose(kDTypeOf<T>, {rows, columns}, Shape{1, 0})(y, turned, run.pool());
  normalize(Normalization<T>{kKind, 1, columns, rows, turned, turned}, run.pool());
  StridedCopy::transpose(kDTypeOf<T>, {columns, rows}, Shape{1, 0})(turned, y, run.pool());
}

template <class T>
void transform_scores(PostTransform transform, Tensor& scores, const Run& run) {
  ThreadPool& pool = run.pool();
  const std::span<T> y = scores.data<T>();
  const int64_t columns = scores.shape()[1];
  if (transform == PostTransform::logistic) {
    pool.for_ranges(y.size(), 0.5, [&](size_t first, size_t last, size_t) {
      if constexpr (std::is_same_v<T, float>) {
        logistic_in_place(y.subspan(first, last - first));
      } else {
        for (size_t i = first; i < last; ++i) y[i] = 1 / (1 + std::exp(-y[i]));
      }
    });
  } else if (transform == PostTransform::probit) {
    for (T& score : y) score = static_cast<T>(probit(score));
  } else {
    if (transform == PostTransform::softmax_zero) {
      for (size_t i = 0; i < y.size(); i += columns) exclude_zeros(y.subspan(i, columns));
    }
    softmax(y.data(), scores.shape()[0], columns, run);
  }
}

}  // namespace

const Tensor* find_any(const Attributes& attributes,
                       std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Attribute* attribute = attributes.find(name);
    if (attribute != nullptr && attribute->value.size() > 0) return &attribute->value;
  }
  return nullptr;
}

const Tensor& one_of(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  if (const Tensor* value = find_any(attributes, names)) return *value;
  std::string list;
  for (const std::string_view name : names) {
    if (attributes.has(name)) return attributes.find(name)->value;
    list.append(list.empty() ? "" : " or ").append(name);
  }
  fail("the attribute {} is missing", list);
}

FeatureRows::FeatureRows(const Shape& shape) {
  require(shape.size() == 1 || shape.size() == 2, "the input must have shape [N,F] or [F], not {}",
          shape);
  rows = shape.size() == 2 ? shape[0] : 1;
  features = shape.back();
}

ClassLabels::ClassLabels(const Infer& op, int64_t rows)
    : labels_(find_any(op.attributes(),
                       {"classlabels_strings", "classlabels_ints", "classlabels_int64s"})) {
  require(labels_ != nullptr, "there are no class labels");
  op.output(0, labels_->dtype(), {rows});
}

void ClassLabels::write(const Run& run, size_t row, size_t label) const {
  if (!run.has_output(0)) return;
  if (labels_->dtype() == DType::int64) {
    run.out<int64_t>(0)[row] = reinterpret_cast<const int64_t*>(labels_->bytes())[label];
  } else {
    run.out<std::string>(0)[row] = labels_->data<std::string>()[label];
  }
}

void infer_classifier(const Infer& op) {
  const int64_t rows = FeatureRows(op.shape(0)).rows;
  op.output(1, DType::float32, {rows, static_cast<int64_t>(ClassLabels(op, rows).size())});
}

void state_targets(const Infer& op, DType dtype, int64_t targets) {
  op.output(0, dtype, {FeatureRows(op.shape(0)).rows, targets});
}

PostTransform post_transform_of(const Attributes& attributes) {
  return static_cast<PostTransform>(attributes.choice(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

void apply(PostTransform transform, const Run& run, size_t output) {
  if (transform == PostTransform::none || !run.has_output(output)) return;
  Tensor& scores = run.output(output);
  dispatch<float, double>(scores.dtype(),
                          [&]<class T>(T) { transform_scores<T>(transform, scores, run); });
}

}  // namespace onnxrun
