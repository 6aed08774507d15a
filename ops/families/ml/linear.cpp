// LinearRegressor and LinearClassifier.

#include "ops/families/ml/linear.hpp"

#include "ops/families/families.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// A score for each of `outputs` rows of coefficients.
struct LinearModel {
  LinearModel(std::span<const float> coefficients, size_t outputs, std::span<const float> bias)
      : weights(coefficients.data(), outputs, coefficients.size() / outputs,
                coefficients.size() / outputs),
        intercepts(bias.begin(), bias.end()) {
    intercepts.resize(outputs, bias.empty() ? 0 : bias[0]);
  }

  /// Writes each row's scores at the end of its `columns` in `y`.
  void score(const Run& run, FeatureRows x, float* room, float* y, size_t columns) const {
    multiply({static_cast<size_t>(x.rows), input_as(run, 0, 0, run.size(0), room),
              static_cast<size_t>(x.features), weights.matrix, y + columns - intercepts.size(),
              columns, intercepts.data()},
             run.pool());
  }

  Columns weights;
  std::vector<float> intercepts;
};

const LinearModel* linear_model(Prepare& op, FeatureRows x, int64_t outputs,
                                std::span<const float> intercepts) {
  const auto coefficients = op.attributes().reals("coefficients");
  require(outputs > 0 && x.features > 0 && coefficients.size() % outputs == 0 &&
              coefficients.size() / outputs == x.features,
          "{} coefficients do not fit {} features and {} scores", coefficients.size(), x.features,
          outputs);
  require(intercepts.size() <= 1 || intercepts.size() == outputs,
          "there are {} intercepts for {} scores", intercepts.size(), outputs);
  return op.shared(outputs, [&] { return LinearModel(coefficients, outputs, intercepts); });
}

/// The scratch that input_as<float> needs for all of the input.
size_t conversion_room(const Prepare& op) { return op.dtype(0) == DType::float32 ? 0 : op.size(0); }

Kernel linear_regressor(Prepare& op) {
  const Attributes& attributes = op.attributes();
  return
      [score = regress_linearly(op, attributes.integer("targets"), attributes.reals("intercepts")),
       transform = post_transform_of(attributes)](Run& run) {
        score(run);
        apply(transform, run, 0);
      };
}

Kernel linear_classifier(Prepare& op) {
  return classify_linearly(op, op.attributes().reals("intercepts"));
}

void infer_regressor(const Infer& op) {
  state_targets(op, DType::float32, op.attributes().integer("targets"));
}

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:LinearClassifier", {1}, linear_classifier, {infer_classifier}},
    {"ai.onnx.ml:LinearRegressor", {1}, linear_regressor, {infer_regressor}},
};

}  // namespace

Kernel regress_linearly(Prepare& op, int64_t targets, std::span<const float> intercepts) {
  const FeatureRows x(op.shape(0));
  const LinearModel* model = linear_model(op, x, targets, intercepts);
  state_targets(op, DType::float32, targets);
  return [=, room = conversion_room(op)](Run& run) {
    model->score(run, x, run.scratch<float>(room), run.out<float>(0), targets);
  };
}

Kernel classify_linearly(Prepare& op, std::span<const float> intercepts) {
  const FeatureRows x(op.shape(0));
  const ClassLabels labels(op, x.rows);
  const int64_t classes = labels.size();
  // Two classes may share one score, which counts for the second and against the first.
  const bool shared = classes == 2 && op.attributes().reals("coefficients").size() == x.features;
  const LinearModel* model = linear_model(op, x, shared ? 1 : classes, intercepts);
  infer_classifier(op);
  return [=, room = conversion_room(op), transform = post_transform_of(op.attributes())](Run& run) {
    float* scratch =
        run.scratch<float>(room + (run.has_output(1) ? 0 : checked_product(x.rows, classes)));
    float* scores = run.has_output(1) ? run.out<float>(1) : scratch + room;
    model->score(run, x, scratch, scores, classes);
    run.pool().for_ranges(x.rows, 2 + classes, [&](size_t first, size_t last, size_t) {
      for (size_t row = first; row < last; ++row) {
        if (shared) scores[2 * row] = -scores[2 * row + 1];
        labels.write_best(run, row, scores + row * classes);
      }
    });
    apply(transform, run, 1);
  };
}

std::span<const OpRow> linear_model_ops() { return selected<kRows>(); }

}  // namespace onnxrun
