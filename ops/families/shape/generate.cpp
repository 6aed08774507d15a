// Operators that make a tensor from a few numbers.

#include <cmath>

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/copy/runs.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

Tensor filling(const Attributes& attributes) {
  Tensor value = attributes.has("value") ? attributes.tensor("value") : Tensor::scalar(0.0f);
  require(value.size() == 1, "value must have one element, but has shape {}", value.shape());
  return value;
}

void infer_constant_of_shape(const Infer& op) {
  if (op.has_list(0)) op.output(0, filling(op.attributes()).dtype(), op.list(0));
}

Kernel constant_of_shape(Prepare& op) {
  infer_constant_of_shape(op);
  const Tensor value = filling(op.attributes());
  return [value, fill = StridedCopy::fill(value.dtype(), read_list(op, 0).elements())](Run& run) {
    fill(value.bytes(), run.out(0), run.pool());
  };
}

DType eye_type(const Infer& op) {
  return op.attributes().has("dtype") ? op.attributes().element_type("dtype") : op.dtype(0);
}

void infer_eye(const Infer& op) {
  require(op.rank(0) == 2, "the input must be a matrix, but has shape {}", op.shape(0));
  op.output(0, eye_type(op), op.shape(0));
}

Kernel eye_like(Prepare& op) {
  infer_eye(op);
  const DType dtype = eye_type(op);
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

Shape range_shape(const Infer& op) {
  for (const size_t input : {0, 1, 2}) {
    require(!op.has_rank(input) || may_equal(op.count(input), 1),
            "input {} must be a scalar, not {}", input, shape_or(op, input, 0));
  }
  if (!op.is_known(0) || !op.is_known(2)) return {kUnknown};
  if (!is_integer(op.dtype(0))) {
    if (!op.is_known(1)) return {kUnknown};
    return {range_length(to_real(op.read(0)), to_real(op.read(1)), to_real(op.read(2)))};
  }
  const int64_t start = to_integer(op.read(0));
  const int64_t delta = to_integer(op.read(2));
  if (op.is_known(1)) return {range_length(start, to_integer(op.read(1)), delta)};
  // Counting up to the size of an axis gives as many numbers.
  return {start == 0 && delta == 1 ? integer_in(op, 1) : kUnknown};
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
  op.output(0, op.dtype(0), range_shape(op));
  return dispatch<float, double, int32_t, int64_t>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [start = op.read(0).data<T>()[0], delta = op.read(2).data<T>()[0]](Run& run) {
      run.pool().for_ranges(run.output(0).size(), 0.1, [&](int64_t first, int64_t last, size_t) {
        fill_range(run.out<T>(0), first, last, start, delta);
      });
    };
  });
}

size_t hot_axis(const Infer& op) {
  return resolve_axis(op.attributes().integer("axis"), op.rank(0) + 1);
}

Shape one_hot_shape(const Infer& op) {
  const int64_t depth = integer_in(op, 1);
  require(depth >= 0 || !is_known(depth), "depth must not be negative, but is {}", depth);
  require(may_equal(op.count(2), 2), "values must have two elements, but has shape {}",
          op.shape(2));
  Shape shape = op.shape(0);
  shape.insert(hot_axis(op), depth);
  return shape;
}

Kernel one_hot(Prepare& op) {
  const Shape shape = one_hot_shape(op);
  const DType dtype = op.dtype(2);
  op.output(0, dtype, shape);
  const AroundAxis y(shape, hot_axis(op));
  const int64_t lowest = op.version() >= 11 ? -y.length : 0;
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
    {"ConstantOfShape", {9, 20, 21, 23, 24, 25}, constant_of_shape, {infer_constant_of_shape}},
    {"EyeLike", {9, 22}, eye_like, {infer_eye}},
    {"Range", {11, 27}, range, {.shape = shaped<range_shape>, .any_rank = true}},
    {"OneHot", {9, 11, 28}, one_hot, {shaped<one_hot_shape>}},
};

}  // namespace

std::span<const OpRow> generate_ops() { return selected<kRows>(); }

}  // namespace onnxrun
