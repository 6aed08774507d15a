// The operators that read an image at computed points, and the one that computes such points.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families.hpp"
#include "ops/vision/channel_sampler.hpp"
#include "ops/vision/point_sampler.hpp"

namespace onnxrun {
namespace {

/// Some consecutive points of one set, and what a thread needs to sample them.
template <class T>
struct Tile {
  size_t set;
  size_t first;
  size_t count;
  std::byte* tap_scratch;
  T* channel_scratch;
  size_t thread;
};

/// Calls `body` on each tile of `sets` sets of points in the first input.
template <class T>
void for_each_tile(const Run& run, const PointSampler<T>& sampler,
                   const ChannelSampler<T>& channels, size_t sets, size_t points,
                   FunctionRef<void(const Tile<T>&)> body) {
  constexpr size_t kTile = PointSampler<T>::kTile;
  const size_t tiles = ceil_div(points, kTile);
  const size_t threads = run.pool().threads();
  const size_t tap_bytes = sampler.scratch_bytes() * threads;
  std::byte* scratch = run.scratch(tap_bytes + channels.scratch_size(threads) * sizeof(T));
  T* channel_scratch = reinterpret_cast<T*>(scratch + tap_bytes);
  channels.start(run.in<T>(0), channel_scratch, run.pool());
  const double cost = 0.2 * kTile * sampler.taps() * (run.shape(0)[1] + 8);
  run.pool().for_ranges(sets * tiles, cost, [&](size_t first, size_t last, size_t thread) {
    for (size_t tile = first; tile < last; ++tile) {
      const size_t point = tile % tiles * kTile;
      body({tile / tiles, point, std::min(kTile, points - point),
            scratch + thread * sampler.scratch_bytes(), channel_scratch, thread});
    }
  });
}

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
  const auto padding = static_cast<Padding>(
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
      const T* grid = room;
      if (run.dtype(1) == kDTypeOf<T>) {
        grid = run.in<T>(1) + start;
      } else {
        convert(run.dtype(1), run.in(1) + start * size_of(run.dtype(1)), kDTypeOf<T>, room,
                count * rank);
      }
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

Kernel grid_sample(Prepare& op) {
  const Shape& x = op.shape(0);
  const Shape& grid = op.shape(1);
  require(x.size() > 2 && grid.size() == x.size() && grid[0] == x[0] && grid.back() == x.size() - 2,
          "the grid {} does not fit the input {}", grid, x);
  const Interpolation mode = interpolation_of(op.attributes());
  const DType dtype = op.dtype(0);
  const bool nearest = mode == Interpolation::nearest;
  if (!nearest && dtype != DType::float32 && dtype != DType::float64) {
    return interpolate_as_floats(op, false);
  }
  Shape shape = grid.slice(0, grid.size() - 1);
  shape.insert(1, x[1]);
  op.output(0, dtype, shape);
  if (shape.elements() == 0) return {};
  return op.dtype(nearest ? 1 : 0) == DType::float64
             ? sample_grid<double>(op, mode, shape.elements(2))
             : sample_grid<float>(op, mode, shape.elements(2));
}

Kernel affine_grid(Prepare& op) {
  const Shape size(op.read(1).data<int64_t>());
  require(size.size() == 4 || size.size() == 5, "size is {}, but must have 4 or 5 values", size);
  const Shape image = size.slice(2);
  const int64_t rank = image.size();
  require(op.shape(0) == Shape{size[0], rank, rank + 1}, "theta {} does not fit the size {}",
          op.shape(0), size);
  Shape shape = size;
  shape.erase(1);
  shape.push_back(rank);
  op.output(0, op.dtype(0), shape);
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

/// The samples that a deformable convolution multiplies: from X, offset and mask,
/// [N,C,taps,points].
Kernel deformed_columns(Prepare& op) {
  const Shape& x = op.shape(0);
  const Shape kernel(op.attributes().integers("kernel_shape"));
  const Window window = sliding_window(op.attributes(), x.slice(2), kernel);
  const int64_t groups = op.attributes().integer("offset_group");
  const int64_t taps = kernel.elements();
  const int64_t points = window.output.elements();
  const size_t rank = window.rank();
  Shape expected{x[0], Shape{groups, taps}.elements()};
  expected.append(window.output);
  if (op.has_input(2)) {
    require(op.shape(2) == expected, "mask has shape {}, not {}", op.shape(2), expected);
  }
  expected[1] *= rank;
  require(op.shape(1) == expected, "offset has shape {}, not {}", op.shape(1), expected);
  op.output(0, op.dtype(0), {x[0], x[1], taps, points});
  if (x[0] == 0 || x[1] == 0) return {};

  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    const PointSampler<T> sampler(window.input, Interpolation::linear, Padding::zeros, false);
    const int64_t images = x[0] * groups;
    const int64_t channels = x[1] / groups;
    const ChannelSampler<T> planes(images, channels, x.elements(2),
                                   1.0 * images * taps * points * sampler.taps(), sampler.kTile);
    return [=](Run& run) {
      // Each tap of each group of channels has a set of points.
      const auto sample = [&](const Tile<T>& tile) {
        const size_t first = tile.first;
        const size_t image = tile.set / taps;
        const int64_t tap = tile.set % taps;
        const auto coordinates = [&](size_t axis, T* at) {
          const T* offset = run.in<T>(1) + (tile.set * rank + axis) * points + first;
          const int64_t axis_tap = tap / kernel.elements(axis + 1) % kernel[axis];
          const int64_t repeats = window.output.elements(axis + 1);
          int64_t position = first / repeats % window.output[axis];
          for (size_t i = 0, left = repeats - first % repeats; i < tile.count; ++i) {
            at[i] = window.source(axis, position, axis_tap) + offset[i];
            if (--left > 0) continue;
            left = repeats;
            if (++position == window.output[axis]) position = 0;
          }
        };
        const T* mask = run.has_input(2) ? run.in<T>(2) + tile.set * points + first : nullptr;
        planes.sample(run.in<T>(0), image,
                      sampler.locate(tile.count, coordinates, mask, tile.tap_scratch),
                      run.out<T>(0) + (image * channels * taps + tap) * points + first,
                      taps * points, tile.channel_scratch, tile.thread);
      };
      for_each_tile<T>(run, sampler, planes, images * taps, points, sample);
    };
  });
}

[[gnu::cold]] Kernel deform_conv(Prepare& op) {
  const Shape& x = op.shape(0);
  const Shape& w = op.shape(1);
  const int64_t groups = op.attributes().integer("group");
  const int64_t offset_groups = op.attributes().integer("offset_group");
  require(x.size() > 2 && w.size() == x.size() && groups > 0 && w[0] % groups == 0 &&
              x[1] % groups == 0 && x[1] / groups == w[1],
          "the weights {} in {} groups do not fit the input {}", w, groups, x);
  require(offset_groups > 0 && x[1] % offset_groups == 0,
          "{} channels do not make {} offset groups", x[1], offset_groups);
  const Window window = sliding_window(op.attributes(), x.slice(2), w.slice(2));

  Composite graph(op);
  const auto reshape = [&](ValueId value, const Shape& shape) {
    return graph.add("Reshape", {value, graph.integers(shape)}, {{"allowzero", 1}});
  };
  Attributes attributes = op.attributes();
  attributes.set({"kernel_shape", window.kernel});
  const ValueId columns = graph.add("onnxrun:DeformedColumns",
                                    {graph.input(0), graph.input(2), graph.input(4)}, attributes);
  ValueId y = graph.add(
      "MatMul", {reshape(graph.input(1), {groups, w[0] / groups, w.elements(1)}),
                 reshape(columns, {x[0], groups, w.elements(1), window.output.elements()})});
  if (op.has_input(3)) {
    require(op.shape(3) == Shape{w[0]}, "the bias {} does not fit the weights {}", op.shape(3), w);
    y = graph.add("Add", {y, reshape(graph.input(3), {groups, w[0] / groups, 1})});
  }
  Shape shape{x[0], w[0]};
  shape.append(window.output);
  return graph.finish({reshape(y, shape)});
}

constexpr OpRow kRows[] = {
    {"AffineGrid", {20}, widened<affine_grid>},
    {"DeformConv",
     {19, 22},
     widened<deform_conv>,
     Purity::pure,
     "Add MatMul Reshape onnxrun:DeformedColumns"},
    {"GridSample", {16, 20, 22}, grid_sample, Purity::pure, "Clip"},
    {"onnxrun:DeformedColumns", {1}, deformed_columns},
};

}  // namespace

std::span<const OpRow> sampling_ops() { return selected<kRows>(); }

}  // namespace onnxrun
