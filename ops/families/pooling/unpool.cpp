#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Kernel max_unpool(Prepare& op) {
  const Shape& x = op.shape(0);
  require(op.shape(1) == x, "the indices are {}, but the input is {}", op.shape(1), x);
  const Shape kernel(op.attributes().integers("kernel_shape"));
  const Window window = transposed_window(op.attributes(), x.slice(2), kernel);
  Shape least = x.slice(0, 2);
  least.append(window.input);
  const Shape shape = op.has_input(2) ? read_list(op, 2) : least;
  require(shape.size() == x.size(), "output_shape {} does not have the rank of the input {}", shape,
          x);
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

constexpr OpRow kRows[] = {{"MaxUnpool", {9, 11, 22}, widened<max_unpool>}};

}  // namespace

std::span<const OpRow> unpool_ops() { return selected<kRows>(); }

}  // namespace onnxrun
