// Operators that report a shape.

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Kernel shape_of(Prepare& op) {
  const auto rank = static_cast<int64_t>(op.rank(0));
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = op.attributes().integer_or(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t first = bound("start", 0);
  const int64_t count = std::max<int64_t>(bound("end", rank) - first, 0);
  op.output(0, DType::int64, {count});
  return [first, count](Run& run) {
    std::copy_n(run.shape(0).begin() + first, count, run.out<int64_t>(0));
  };
}

Kernel element_count(Prepare& op) {
  op.output(0, DType::int64, {});
  return [](Run& run) { *run.out<int64_t>(0) = static_cast<int64_t>(run.size(0)); };
}

constexpr OpRow kRows[] = {
    {"Shape", {1, 13, 15, 19, 21, 23, 24, 25}, shape_of, Purity::shape_only},
    {"Size", {1, 13, 19, 21, 23, 24, 25}, element_count, Purity::shape_only},
};

}  // namespace

std::span<const OpRow> shape_ops() { return selected<kRows>(); }

}  // namespace onnxrun
