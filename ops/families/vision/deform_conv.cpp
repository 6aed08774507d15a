// DeformConv: sampling at shifted taps, and then a matrix product.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"
#include "ops/families/vision/point_tiles.hpp"

namespace onnxrun {
namespace {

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
    const PointSampler<T> sampler(window.input, Interpolation::linear, SamplePadding::zeros, false);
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

// There is an offset for each position of the result.
Shape deformed_shape(const Infer& op) {
  require(op.rank(0) > 2 && op.rank(1) > 2, "the input {} and the weights {} need spatial axes",
          op.shape(0), op.shape(1));
  return nchw(op.shape(0)[0], op.shape(1)[0], op.shape(2).slice(2));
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
  Attributes attributes = op.attributes();
  attributes.set({"kernel_shape", window.kernel});
  const ValueId columns = graph.add("onnxrun:DeformedColumns",
                                    {graph.input(0), graph.input(2), graph.input(4)}, attributes);
  ValueId y = graph.add(
      "MatMul", {graph.reshape(graph.input(1), {groups, w[0] / groups, w.elements(1)}),
                 graph.reshape(columns, {x[0], groups, w.elements(1), window.output.elements()})});
  if (op.has_input(3)) {
    require(op.shape(3) == Shape{w[0]}, "the bias {} does not fit the weights {}", op.shape(3), w);
    y = graph.add("Add", {y, graph.reshape(graph.input(3), {groups, w[0] / groups, 1})});
  }
  return graph.finish({graph.reshape(y, deformed_shape(op))});
}

constexpr OpRow kRows[] = {
    {"DeformConv",
     {19, 22},
     widened<deform_conv>,
     {shaped<deformed_shape>},
     "Add MatMul Reshape onnxrun:DeformedColumns"},
    {"onnxrun:DeformedColumns", {1}, deformed_columns},
};

}  // namespace

std::span<const OpRow> deform_conv_ops() { return selected<kRows>(); }

}  // namespace onnxrun
