// GridSample: reading an image at given points.

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/vision/point_tiles.hpp"

namespace onnxrun {
namespace {

/// The nearest mode, for elements of any type.
template <class T>
void pick_elements(DType dtype, const std::byte* source, const Taps<T>& taps, std::byte* target) {
  dispatch_width(dtype, [&]<class Element>(const Element& zero) {
    const auto* x = reinterpret_cast<const Element*>(source);
    auto* y = reinterpret_cast<Element*>(target);
    for (size_t i = 0; i < taps.count; ++i)
      y[i] = *(taps.weight[i] == 0 ? &zero : x + taps.index[i]);
  });
}

template <class T>
Kernel sample_grid(Prepare& op, Interpolation mode, size_t points) {
  const Shape image = op.shape(0).slice(2);
  const bool corners = op.attributes().integer("align_corners") != 0;
  const auto padding = static_cast<SamplePadding>(
      op.attributes().choice("padding_mode", {"zeros", "border", "reflection"}));
  const PointSampler<T> sampler(image, mode, padding, corners);
  const int64_t images = op.shape(0)[0];
  const int64_t channels = op.shape(0)[1];
  const int64_t pixels = image.elements();
  const double all_taps =
      mode == Interpolation::nearest ? 0 : 1.0 * images * points * sampler.taps();
  const ChannelSampler<T> planes(images, channels, pixels, all_taps, sampler.kTile);
  return [=, width = size_of(op.dtype(0))](Run& run) {
    const size_t rank = image.size();
    const auto sample = [&](const Tile<T>& tile) {
      const size_t count = tile.count;
      T room[PointSampler<T>::kTile * kMaxRank];
      const size_t start = (tile.set * points + tile.first) * rank;
      const T* grid = input_as(run, 1, start, count * rank, room);
      const auto coordinates = [&](size_t axis, T* x) {
        const T* normalized = grid + (rank - 1 - axis);
        const T scale = (image[axis] - corners) / T{2};
        const T shift = corners ? 0 : 0.5;
        for (size_t i = 0; i < count; ++i) x[i] = (normalized[i * rank] + 1) * scale - shift;
      };
      const Taps<T> taps = sampler.locate(count, coordinates, nullptr, tile.tap_scratch);
      const size_t first_plane = tile.set * channels;
      if (mode != Interpolation::nearest) {
        planes.sample(run.in<T>(0), tile.set, taps,
                      run.out<T>(0) + first_plane * points + tile.first, points,
                      tile.channel_scratch, tile.thread);
        return;
      }
      for (size_t plane = first_plane; plane < first_plane + channels; ++plane) {
        pick_elements(run.dtype(0), run.in(0) + plane * pixels * width, taps,
                      run.out(0) + (plane * points + tile.first) * width);
      }
    };
    for_each_tile<T>(run, sampler, planes, images, points, sample);
  };
}

Shape sampled_shape(const Infer& op) {
  const Shape& x = op.shape(0);
  const Shape& grid = op.shape(1);
  require(x.size() > 2 && grid.size() == x.size() && may_equal(grid[0], x[0]) &&
              may_equal(grid.back(), std::ssize(x) - 2),
          "the grid {} does not fit the input {}", grid, x);
  return nchw(fuller(x[0], grid[0]), x[1], grid.slice(1, grid.size() - 1));
}

Kernel grid_sample(Prepare& op) {
  const Shape shape = sampled_shape(op);
  const Interpolation mode = interpolation_of(op.attributes());
  const DType dtype = op.dtype(0);
  const bool nearest = mode == Interpolation::nearest;
  if (!nearest && dtype != DType::float32 && dtype != DType::float64) {
    return interpolate_as_floats(op, false);
  }
  op.output(0, dtype, shape);
  if (shape.elements() == 0) return {};
  return op.dtype(nearest ? 1 : 0) == DType::float64
             ? sample_grid<double>(op, mode, shape.elements(2))
             : sample_grid<float>(op, mode, shape.elements(2));
}

constexpr OpRow kRows[] = {
    {"GridSample", {16, 20, 22}, grid_sample, {shaped<sampled_shape>}, "Clip"},
};

}  // namespace

std::span<const OpRow> grid_sample_ops() { return selected<kRows>(); }

}  // namespace onnxrun
