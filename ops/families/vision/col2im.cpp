#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/resample.hpp"

namespace onnxrun {
namespace {

/// Elements that follow each other in a column, and land a stride apart along the image's last
/// axis.
struct Stretch {
  int64_t source;
  int64_t target;
  int64_t count;
};

/// Where the elements of one channel's [taps, blocks] go.
std::vector<Stretch> find_stretches(const Window& window) {
  const size_t last = window.rank() - 1;
  const int64_t stride = window.strides[last];
  const int64_t length = window.output[last];
  Shape rows = window.kernel;
  rows.append(window.output.slice(0, last));
  std::vector<Stretch> stretches;
  if (rows.elements() == 0 || length == 0) return stretches;
  Shape at = Shape::filled(rows.size(), 0);
  int64_t source = 0;
  do {
    int64_t row = 0;
    bool inside = true;
    for (size_t axis = 0; axis < last; ++axis) {
      const int64_t coordinate = window.source(axis, at[last + 1 + axis], at[axis]);
      inside &= coordinate >= 0 && coordinate < window.input[axis];
      row = (row + coordinate) * window.input[axis + 1];
    }
    const int64_t start = window.source(last, 0, at[last]);
    const int64_t first = ceil_div(std::max<int64_t>(-start, 0), stride);
    const int64_t end =
        std::min(length, ceil_div(std::max<int64_t>(window.input[last] - start, 0), stride));
    if (inside && first < end) {
      stretches.push_back({source + first, row + start + first * stride, end - first});
    }
    source += length;
  } while (advance(at, rows));
  return stretches;
}

/// `T` is the type of the elements, or of the parts of complex ones.
template <class T, int64_t kParts = 1>
Kernel add_stretches(const Window& window) {
  return [stretches = find_stretches(window), stride = window.strides.back(),
          pixels = window.input.elements() * kParts,
          column = window.kernel.elements() * window.output.elements() * kParts](Run& run) {
    const size_t planes = run.output(0).shape().elements(0, 2);
    run.pool().for_ranges(planes, column, [&](size_t first, size_t last, size_t) {
      for (size_t plane = first; plane < last; ++plane) {
        T* image = run.out<T>(0) + plane * pixels;
        std::fill_n(image, pixels, T{});
        for (const Stretch& stretch : stretches) {
          const T* x = run.in<T>(0) + plane * column + stretch.source * kParts;
          T* y = image + stretch.target * kParts;
          const T* end = x + stretch.count * kParts;
          if constexpr (std::is_same_v<T, float>) {
            if (stride == 1 && kParts == 1 && stretch.count >= 8) {
              add_row(x, stretch.count, y);
              continue;
            }
          }
          for (const int64_t step = stride * kParts; x != end; x += kParts, y += step) {
            for (int64_t part = 0; part < kParts; ++part) y[part] += x[part];
          }
        }
      }
    });
  };
}

void infer_col2im(const Infer& op) {
  if (!op.has_list(1) || !op.has_list(2) || op.rank(0) != 3) return;
  const int64_t block = count_of(op.list(2));
  const int64_t channels = block == 0 ? kUnknown : computed(std::divides(), op.shape(0)[1], block);
  op.output(0, op.dtype(0), nchw(op.shape(0)[0], channels, op.list(1)));
}

Kernel col2im(Prepare& op) {
  const Shape image(op.read(1).data<int64_t>());
  const Shape block(op.read(2).data<int64_t>());
  require(!image.empty() && image.size() == block.size() && image.elements() >= 0,
          "the block {} does not fit the image {}", block, image);
  const Window window = sliding_window(op.attributes(), image, block);
  const Shape& x = op.shape(0);
  require(x.size() == 3 && x[1] % block.elements() == 0 && x[2] == window.output.elements(),
          "the input {} is not {} blocks of {}", x, window.output, block);
  infer_col2im(op);
  if (x.elements(0, 2) == 0 || image.elements() == 0) return {};
  switch (op.dtype(0)) {
    case DType::float32: return add_stretches<float>(window);
    case DType::float64: return add_stretches<double>(window);
    case DType::complex64: return add_stretches<float, 2>(window);
    case DType::complex128: return add_stretches<double, 2>(window);
    case DType::string: return add_stretches<std::string>(window);
    default: return add_stretches<uint64_t>(window);
  }
}

constexpr OpRow kRows[] = {
    {"Col2Im", {18}, widened<col2im, Widen::numbers>, {infer_col2im}},
};

}  // namespace

std::span<const OpRow> col2im_ops() { return selected<kRows>(); }

}  // namespace onnxrun
