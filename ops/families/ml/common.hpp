#pragma once

// What the operators of ai.onnx.ml share: rows of features, class labels and scores.

#include <initializer_list>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// The value of whichever of these attributes the node has, unless it is empty; otherwise null.
const Tensor* find_any(const Attributes& attributes, std::initializer_list<std::string_view> names);
/// The same, but throws if there is none.
const Tensor& one_of(const Attributes& attributes, std::initializer_list<std::string_view> names);

/// An input of shape [N,F], or [F] for one row.
struct FeatureRows {
  explicit FeatureRows(const Shape& shape);
  int64_t rows;
  int64_t features;
};

/// A classifier's first output.
class ClassLabels {
 public:
  /// States that output.
  ClassLabels(const Infer& op, int64_t rows);

  size_t size() const { return labels_->size(); }
  void write(const Run& run, size_t row, size_t label) const;
  /// Writes the label of the highest of size() scores, the first if there is a tie.
  template <class T>
  void write_best(const Run& run, size_t row, const T* scores) const {
    size_t best = 0;
    T highest = scores[0];
    for (size_t i = 1; i < size(); ++i) {
      best += (scores[i] > highest) * (i - best);  // A branch here could not be predicted.
      highest = std::max(highest, scores[i]);
    }
    write(run, row, best);
  }

 private:
  const Tensor* labels_;
};

/// The shape rule of a classifier that gives a score for each class.
void infer_classifier(const Infer& op);
/// States a regressor's output.
void state_targets(const Infer& op, DType dtype, int64_t targets);

/// Numbered as in TreeEnsemble.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };
PostTransform post_transform_of(const Attributes& attributes);
/// Transforms an output of shape [N,E] in place, unless the node leaves it out. Uses the scratch.
void apply(PostTransform transform, const Run& run, size_t output);

}  // namespace onnxrun
