#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

// Whether pooling images of shape `image` could have given these indices: each in its own window.
bool could_come_from(std::span<const int64_t> indices, const Window& window, const Shape& image) {
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    int64_t pooled = i;
    int64_t index = indices[i];
    if (index < 0) return false;
    for (size_t axis = image.size(); axis-- > 0;
         pooled /= window.output[axis], index /= image[axis]) {
      const int64_t tap = index % image[axis] - window.source(axis, pooled % window.output[axis]);
      if (tap < 0 || tap >= window.extent(axis)) return false;
    }
    if (index != pooled) return false;
  }
  return true;
}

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
  const bool is_padded =
      least != shape && least.elements() > 0 && std::ranges::equal(least, shape, std::less_equal());

  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [=, strides = strides_of(shape)](Run& run) {
      const std::span<const int64_t> indices = run.input(1).data<int64_t>();
      // MaxPool's indices count in the output. ONNX's examples up to release 1.22 count in the
      // least shape instead and pad the result, which shows in indices that MaxPool cannot give.
      const bool count_in_least = is_padded && !could_come_from(indices, window, shape.slice(2)) &&
                                  could_come_from(indices, window, window.input);
      const std::span<T> y = run.output(0).data<T>();
      std::ranges::fill(y, 0);
      const T* values = run.in<T>(0);
      for (const int64_t index : indices) {
        require(index >= 0 && index < std::ssize(y),
                "index {} is outside the {} elements of the output", index, y.size());
        y[count_in_least ? offset_of(index, least, strides) : index] = *values++;
      }
    };
  });
}

constexpr OpRow kRows[] = {{"MaxUnpool", {9, 11, 22}, widened<max_unpool>}};

}  // namespace

std::span<const OpRow> unpool_ops() { return selected<kRows>(); }

}  // namespace onnxrun
