// Operators that make a tensor from a few numbers.

#include <cmath>

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/copy/runs.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

Kernel constant_of_shape(Prepare& op) {
  const Tensor value =
      op.attributes().has("value") ? op.attributes().tensor("value") : Tensor::scalar(0.0f);
  require(value.size() == 1, "value must have one element, but has shape {}", value.shape());
  const Shape shape = read_list(op, 0);
  op.output(0, value.dtype(), shape);
  return [value, fill = StridedCopy::fill(value.dtype(), shape.elements())](Run& run) {
    fill(value.bytes(), run.out(0), run.pool());
  };
}

Kernel eye_like(Prepare& op) {
  require(op.rank(0) == 2, "the input must be a matrix, but has shape {}", op.shape(0));
  const DType dtype =
      op.attributes().has("dtype") ? op.attributes().element_type("dtype") : op.dtype(0);
  op.output(0, dtype, op.shape(0));
  const int64_t rows = op.shape(0)[0];
  const int64_t columns = op.shape(0)[1];
  const int64_t k = std::clamp(op.attributes().integer("k"), -rows, columns);
  const int64_t top = std::max<int64_t>(-k, 0);
  const int64_t left = std::max<int64_t>(k, 0);
  const StridedCopy diagonal(dtype, {std::min(rows - top, columns - left)}, {0}, {columns + 1}, 0,
                             top * columns + left);
  return [diagonal, one = Tensor::scalar(1.0f).cast(dtype)](Run& run) {
    clear_run(one.dtype(), run.out(0), run.output(0).byte_size());
    diagonal(one.bytes(), run.out(0));
  };
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "delta must not be 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    // The distance may not fit a signed integer.
    const uint64_t distance =
        static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
    const uint64_t step = delta > 0 ? delta : -static_cast<uint64_t>(delta);
    return static_cast<int64_t>(std::min<uint64_t>((distance - 1) / step + 1, INT64_MAX));
  } else {
    const double length = std::ceil((double{limit} - start) / delta);
    require(length < 0x1p62, "start, limit and delta give no finite range");
    return static_cast<int64_t>(length);
  }
}

template <class T>
void fill_range(T* y, int64_t first, int64_t last, T start, T delta) {
  // The compiler makes vectors of whole blocks, if it need not multiply or convert 64-bit integers.
  constexpr int kBlock = 8;
  std::array<T, kBlock> steps;
  for (int i = 0; i < kBlock; ++i) steps[i] = static_cast<T>(i) * delta;
  for (; first + kBlock <= std::min<int64_t>(last, INT32_MAX); first += kBlock) {
    const auto base = static_cast<int32_t>(first);
    for (int i = 0; i < kBlock; ++i) {
      y[first + i] = start + (std::is_integral_v<T> ? base * delta + steps[i]
                                                    : static_cast<T>(base + i) * delta);
    }
  }
  for (; first < last; ++first) y[first] = start + static_cast<T>(first) * delta;
}

Kernel range(Prepare& op) {
  if (op.dtype(0) != DType::int32) {
    if (Kernel kernel = widen(op, Widen::numbers)) return kernel;
  }
  return dispatch<float, double, int32_t, int64_t>(op.dtype(0), [&]<class T>(T) -> Kernel {
    const auto scalar = [&](size_t input) {
      require(op.size(input) == 1, "input {} must be a scalar, not {}", input, op.shape(input));
      return op.read(input).data<T>()[0];
    };
    const T start = scalar(0);
    const T delta = scalar(2);
    op.output(0, kDTypeOf<T>, {range_length(start, scalar(1), delta)});
    return [start, delta](Run& run) {
      run.pool().for_ranges(run.output(0).size(), 0.1, [&](int64_t first, int64_t last, size_t) {
        fill_range(run.out<T>(0), first, last, start, delta);
      });
    };
  });
}

Kernel one_hot(Prepare& op) {
  const int64_t depth = to_integer(op.read(1));
  require(depth >= 0, "depth must not be negative, but is {}", depth);
  require(op.size(2) == 2, "values must have two elements, but has shape {}", op.shape(2));
  Shape shape = op.shape(0);
  const size_t axis = resolve_axis(op.attributes().integer("axis"), shape.size() + 1);
  shape.insert(axis, depth);
  const DType dtype = op.dtype(2);
  op.output(0, dtype, shape);
  const AroundAxis y(shape, axis);
  const int64_t lowest = op.version() >= 11 ? -depth : 0;
  return [y, lowest, dtype, fill = StridedCopy::fill(dtype, shape.elements())](Run& run) {
    fill(run.in(2), run.out(0), run.pool());
    auto* index = run.scratch<int64_t>(run.size(0));
    convert(run.dtype(0), run.in(0), DType::int64, index, run.size(0));
    dispatch_width(dtype, [&]<class T>(const T&) {
      const T& on = run.in<T>(2)[1];
      T* block = run.out<T>(0);
      for (int64_t outer = 0; outer < y.outer; ++outer, block += y.length * y.inner) {
        for (int64_t inner = 0; inner < y.inner; ++inner) {
          const int64_t hot = *index++;
          if (hot < lowest || hot >= y.length) continue;
          block[(hot < 0 ? hot + y.length : hot) * y.inner + inner] = on;
        }
      }
    });
  };
}

constexpr OpRow kRows[] = {
    {"ConstantOfShape", {9, 20, 21, 23, 24, 25}, constant_of_shape},
    {"EyeLike", {9, 22}, eye_like},
    {"Range", {11, 27}, range},
    {"OneHot", {9, 11, 28}, one_hot},
};

}  // namespace

std::span<const OpRow> generate_ops() { return selected<kRows>(); }

}  // namespace onnxrun
