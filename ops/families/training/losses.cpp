#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

enum class Reduction : uint8_t { none, sum, mean };

struct Loss {
  AroundAxis x;
  Reduction reduction;
  bool ignores;
  int64_t ignored;

  template <class T>
  void compute(const Run& run) const {
    const T* log_chances = run.in<T>(0);
    const T* weights = run.in<T>(2);
    const int64_t* wide_labels = run.dtype(1) == DType::int64 ? run.in<int64_t>(1) : nullptr;
    const auto* narrow_labels = run.in<int32_t>(1);
    T* y = run.out<T>(0);
    double total = 0;
    double total_weight = 0;
    for (int64_t at = 0, end = x.outer * x.inner; at < end; log_chances += x.length * x.inner) {
      for (int64_t i = 0; i < x.inner; ++i, ++at) {
        const int64_t label = wide_labels != nullptr ? wide_labels[at] : narrow_labels[at];
        T loss = 0;
        if (!ignores || label != ignored) {
          if (label < 0 || label >= x.length)
            fail("there is no class {} among {}", +label, x.length);
          const T weight = weights == nullptr ? 1 : weights[label];
          loss = -log_chances[label * x.inner + i] * weight;
          total += loss;
          total_weight += weight;
        }
        if (reduction == Reduction::none) y[at] = loss;
      }
    }
    if (reduction != Reduction::none)
      *y = reduction == Reduction::sum ? total : total / total_weight;
  }
};

Reduction reduction_of(const Attributes& attributes) {
  return static_cast<Reduction>(attributes.choice("reduction", {"none", "sum", "mean"}));
}

void infer_loss(const Infer& op) {
  require(op.rank(0) >= 2, "the input must have shape [N,C,...], not {}", op.shape(0));
  Shape labels = op.shape(0);
  labels.erase(1);
  require(may_equal(op.shape(1), labels), "the labels have shape {}, not {}", op.shape(1), labels);
  op.output(0, op.dtype(0), reduction_of(op.attributes()) == Reduction::none ? labels : Shape{});
  op.output(1, op.dtype(0), op.shape(0));
}

Kernel negative_log_likelihood(Prepare& op) {
  infer_loss(op);
  const Attributes& attributes = op.attributes();
  const Loss loss{AroundAxis(op.shape(0), 1), reduction_of(attributes),
                  attributes.has("ignore_index"), attributes.integer_or("ignore_index", 0)};
  if (op.has_input(2)) {
    require(op.shape(2) == Shape{loss.x.length}, "the weights {} do not fit {} classes",
            op.shape(2), loss.x.length);
  }
  return [loss](Run& run) {
    dispatch<float, double>(run.dtype(0), [&]<class T>(T) { loss.compute<T>(run); });
  };
}

Kernel softmax_cross_entropy(Prepare& op) {
  Composite graph(op);
  const ValueId log_chances = graph.add("LogSoftmax", {graph.input(0)}, {{"axis", 1}});
  const ValueId loss = graph.add("NegativeLogLikelihoodLoss",
                                 {log_chances, graph.input(1), graph.input(2)}, op.attributes());
  return graph.finish({loss, log_chances});
}

constexpr OpRow kRows[] = {
    {"NegativeLogLikelihoodLoss", {12, 13, 22}, widened<negative_log_likelihood>, {infer_loss}},
    {"SoftmaxCrossEntropyLoss",
     {12, 13},
     widened<softmax_cross_entropy>,
     {infer_loss},
     "LogSoftmax NegativeLogLikelihoodLoss"},
};

}  // namespace

std::span<const OpRow> loss_ops() { return selected<kRows>(); }

}  // namespace onnxrun
