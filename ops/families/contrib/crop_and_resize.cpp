// TensorFlow's CropAndResize, on NCHW images.

#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// The two pixels that a result lies between along one axis.
struct Sample {
  /// -1 outside the image.
  int64_t low;
  int64_t high;
  float fraction;
};

/// `count` samples from `start` to `end`, which are 0 and 1 at the image's first and last pixels.
void place(float start, float end, int64_t size, int64_t count, bool nearest, Sample* samples) {
  const auto last = static_cast<float>(size - 1);
  const float step = (end - start) * last / (count - 1);
  for (int64_t i = 0; i < count; ++i) {
    // The last is exact, so that a box up to the edge stays inside.
    float x = count == 1       ? (start + end) / 2 * last
              : i + 1 == count ? end * last
                               : start * last + i * step;
    samples[i] = {-1, -1, 0};
    if (!(x >= 0 && x <= last)) continue;
    if (nearest) x = std::round(x);
    const int64_t low = std::min(static_cast<int64_t>(x), size - 1);
    samples[i] = {low, std::min(x > low ? low + 1 : low, size - 1), x - low};
  }
}

float between(float from, float to, float fraction) { return from + (to - from) * fraction; }

[[gnu::flatten]] void sample_plane(const float* image, int64_t width, std::span<const Sample> rows,
                                   std::span<const Sample> columns, float outside, float* y) {
  for (const Sample row : rows) {
    if (row.low < 0) {
      for (size_t i = 0; i < columns.size(); ++i) *y++ = outside;
      continue;
    }
    const float* above = image + row.low * width;
    const float* below = image + row.high * width;
    for (const auto [low, high, fraction] : columns) {
      *y++ = low < 0 ? outside
                     : between(between(above[low], above[high], fraction),
                               between(below[low], below[high], fraction), row.fraction);
    }
  }
}

Kernel crop_and_resize(Prepare& op) {
  enum : size_t { kImages, kBoxes, kImageIndices, kSize };
  const Shape x = op.shape(kImages);
  const auto boxes = static_cast<int64_t>(op.size(kImageIndices));
  require(x.size() == 4 && op.shape(kBoxes) == Shape{boxes, 4},
          "the images {} must have rank 4, and the boxes {} be [{},4]", x, op.shape(kBoxes), boxes);
  const std::vector<int64_t> size = to_integers(op.read(kSize));
  require(size.size() == 2 && size[0] > 0 && size[1] > 0, "crop_size must be two positive numbers");
  const bool nearest = op.attributes().choice("mode", {"bilinear", "nearest"}) == 1;
  const float outside = op.attributes().real("extrapolation_value");
  op.output(0, DType::float32, {boxes, x[1], size[0], size[1]});
  return [=, height = size[0], width = size[1]](Run& run) {
    auto* rows = run.scratch<Sample>(height + width);
    Sample* columns = rows + height;
    for (int64_t i = 0; i < boxes; ++i) {
      const int64_t image = run.in<int32_t>(kImageIndices)[i];
      require(image >= 0 && image < x[0], "there is no image {} among {}", image, x[0]);
      const float* box = run.in<float>(kBoxes) + 4 * i;
      place(box[0], box[2], x[2], height, nearest, rows);
      place(box[1], box[3], x[3], width, nearest, columns);
      run.pool().for_ranges(x[1], 2.0 * height * width, [&](size_t first, size_t last, size_t) {
        for (size_t c = first; c < last; ++c) {
          sample_plane(run.in<float>(kImages) + (image * x[1] + c) * x[2] * x[3], x[3],
                       {rows, columns}, {columns, columns + width}, outside,
                       run.out<float>(0) + (i * x[1] + c) * height * width);
        }
      });
    }
  };
}

constexpr OpRow kRows[] = {{"com.microsoft:CropAndResize", {1}, widened<crop_and_resize>}};

}  // namespace

std::span<const OpRow> contrib_crop_ops() { return selected<kRows>(); }

}  // namespace onnxrun
