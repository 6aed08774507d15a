// AffineGrid: the points at which GridSample reads a transformed image.

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Shape grid_shape(const Infer& op) {
  Shape shape = op.list(1);
  require(shape.size() == 4 || shape.size() == 5, "size is {}, but must have 4 or 5 values", shape);
  const int64_t rank = std::ssize(shape) - 2;
  require(may_equal(op.shape(0), Shape{shape[0], rank, rank + 1}),
          "theta {} does not fit the size {}", op.shape(0), shape);
  shape.erase(1);
  shape.push_back(rank);
  return shape;
}

void infer_affine_grid(const Infer& op) {
  if (op.has_list(1)) op.output(0, op.dtype(0), grid_shape(op));
}

Kernel affine_grid(Prepare& op) {
  infer_affine_grid(op);
  const Shape size(op.read(1).data<int64_t>());
  const Shape image = size.slice(2);
  const int64_t rank = image.size();
  const bool corners = op.attributes().integer("align_corners") != 0;

  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [=](Run& run) {
      const auto position = [&](size_t axis, int64_t i) -> T {
        if (!corners) return (2.0 * i + 1) / image[axis] - 1;
        return image[axis] == 1 ? -1 : 2.0 * i / (image[axis] - 1) - 1;
      };
      // A row of the grid is the image's first row through theta, plus a point of its own.
      const int64_t length = image.back() * rank;
      const int64_t rows = image.elements(0, rank - 1);
      T* across = run.scratch<T>(length);
      T* y = run.out<T>(0);
      const T* theta = run.in<T>(0);
      for (int64_t n = 0; n < size[0]; ++n, theta += rank * (rank + 1)) {
        for (int64_t i = 0; i < length; ++i) {
          across[i] = theta[i % rank * (rank + 1)] * position(rank - 1, i / rank);
        }
        for (int64_t row = 0; row < rows; ++row, y += length) {
          // Twelve numbers are whole points and whole vectors.
          T start[12];
          const T down = position(rank - 2, row % image[rank - 2]);
          const T deep = rank == 3 ? position(0, row / image[1]) : 0;
          for (int64_t k = 0; k < rank; ++k) {
            const T* factors = theta + k * (rank + 1);
            start[k] = factors[1] * down + factors[rank] + (rank == 3 ? factors[2] * deep : 0);
          }
          for (int64_t k = rank; k < 12; ++k) start[k] = start[k - rank];
          int64_t i = 0;
          for (; i + 12 <= length; i += 12) {
#pragma omp simd
            for (int64_t k = 0; k < 12; ++k) y[i + k] = across[i + k] + start[k];
          }
          std::transform(across + i, across + length, start, y + i, std::plus<T>());
        }
      }
    };
  });
}

constexpr OpRow kRows[] = {
    {"AffineGrid", {20}, widened<affine_grid>, {infer_affine_grid}},
};

}  // namespace

std::span<const OpRow> affine_grid_ops() { return selected<kRows>(); }

}  // namespace onnxrun
