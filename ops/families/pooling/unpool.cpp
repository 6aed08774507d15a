#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Shape unpooled_shape(const Infer& op) {
  const Shape& x = op.shape(0);
  require(may_equal(op.shape(1), x), "the indices are {}, but the input is {}", op.shape(1), x);
  const Shape kernel(op.attributes().integers("kernel_shape"));
  const Window window = transposed_window(op.attributes(), x.slice(2), kernel);
  if (!op.has_input(2)) return nchw(x[0], x[1], window.input);
  const Shape shape = op.has_list(2) ? op.list(2) : of_rank(x.size());
  require(shape.size() == x.size(), "output_shape {} does not have the rank of the input {}", shape,
          x);
  return shape;
}

Kernel max_unpool(Prepare& op) {
  const Shape shape = unpooled_shape(op);
  op.output(0, op.dtype(0), shape);
  require(shape.elements() > 0 || op.size(0) == 0, "the output {} has no room for the input",
          shape);
  return dispatch<float, double>(op.dtype(0), []<class T>(T) -> Kernel {
    return [](Run& run) {
      const std::span<T> y = run.output(0).data<T>();
      std::ranges::fill(y, 0);
      const T* values = run.in<T>(0);
      for (const int64_t index : run.input(1).data<int64_t>()) {
        require(index >= 0 && index < std::ssize(y),
                "index {} is outside the {} elements of the output", index, y.size());
        y[index] = *values++;
      }
    };
  });
}

constexpr OpRow kRows[] = {
    {"MaxUnpool", {9, 11, 22}, widened<max_unpool>, {shaped<unpooled_shape>}}};

}  // namespace

std::span<const OpRow> unpool_ops() { return selected<kRows>(); }

}  // namespace onnxrun
