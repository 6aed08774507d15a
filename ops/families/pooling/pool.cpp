// Pooling over a sliding window.

#include <cmath>
#include <limits>

#include "ops/common/channels_last.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/common/window.hpp"
#include "ops/families/families.hpp"
#include "ops/families/pooling/fused.hpp"
#include "ops/families/pooling/norm_order.hpp"
#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/narrow_stencil.hpp"
#include "ops/kernels/conv/stencil.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

bool counts_pads(const Prepare& op) {
  return op.attributes().integer_or("count_include_pad", 0) != 0;
}

// Pooling an element at a time in ONNX's layout, for what the vector kernels do not cover.
struct PlainPool {
  enum class Kind : uint8_t { maximum, mean, padded_mean, norm };

  template <class T>
  void pool_line(Run& run, int64_t line, std::span<const SourceLine> sources) const {
    const size_t inner = window.rank() - 1;
    const T* x = run.in<T>(0);
    const double outer_taps = counted_outer_taps(window, line, kind == Kind::padded_mean);
    for (int64_t position = 0; position < window.output[inner]; ++position) {
      const Interval taps = window.taps_inside(inner, position);
      using Limits = std::numeric_limits<T>;
      double result = kind != Kind::maximum  ? 0
                      : Limits::has_infinity ? -Limits::infinity()
                                             : Limits::lowest();
      int64_t best = -1;
      for (const SourceLine& source : sources) {
        for (int64_t tap = taps.first; tap < taps.last; ++tap) {
          const int64_t at =
              source.line * window.input[inner] + window.source(inner, position, tap);
          const double value = x[at];
          if (kind == Kind::norm) {
            result += p == 2   ? value * value
                      : p == 1 ? std::abs(value)
                               : std::pow(std::abs(value), p);
          } else if (kind != Kind::maximum) {
            result += value;
          } else {
            if (value > result || best < 0) best = at;
            if (value > result) result = value;
          }
        }
      }
      if (kind == Kind::norm) {
        result = p == 2 ? std::sqrt(result) : std::pow(result, 1 / p);
      } else if (kind != Kind::maximum) {
        result /= outer_taps * counted_taps(window, inner, position, kind == Kind::padded_mean);
      }
      const int64_t at = line * window.output[inner] + position;
      if (run.has_output(0)) run.out<T>(0)[at] = static_cast<T>(result);
      if (run.has_output(1))
        run.out<int64_t>(1)[at] = column_major && best >= 0 ? transposed(best) : best;
    }
  }

  // The index of an element if its spatial axes were stored first to last.
  int64_t transposed(int64_t index) const {
    int64_t within = 0;
    for (size_t axis = window.rank(); axis-- > 0; index /= window.input[axis]) {
      within = within * window.input[axis] + index % window.input[axis];
    }
    return index * window.input.elements() + within;
  }

  void operator()(Run& run) const {
    const size_t most = max_source_lines(window);
    auto* lists = run.scratch<SourceLine>(checked_product(most, run.pool().threads()));
    const int64_t lines =
        run.shape(0).elements(0, 2) * window.output.elements(0, window.rank() - 1);
    const double cost = static_cast<double>(most) * window.kernel.back() * window.output.back();
    run.pool().for_ranges(lines, cost, [&](size_t first, size_t last, size_t thread) {
      SourceLine* list = lists + thread * most;
      for (size_t line = first; line < last; ++line) {
        const std::span sources(list, source_lines(window, line, list));
        dispatch<float, double, int8_t, uint8_t>(
            run.dtype(0), [&]<class T>(T) { pool_line<T>(run, line, sources); });
      }
    });
  }

  Kind kind;
  Window window;
  double p = 0;
  bool column_major = false;
};

Shape image_of(const Infer& op) {
  return shape_or(op, 0, op.attributes().integers("kernel_shape").size() + 2);
}

Shape planar_shape(const Infer& op) {
  const Shape x = image_of(op);
  return nchw(x[0], x[1], pooling_window(op.attributes(), x.slice(2)).output);
}

void infer_pool(const Infer& op) {
  const Shape shape = planar_shape(op);
  op.output(0, op.dtype(0), shape);
  op.output(1, DType::int64, shape);
}

Kernel pool_plainly(Prepare& op, const PlainPool& pool) {
  infer_pool(op);
  return pool;
}

Kernel pool_by_stencil(Prepare& op, const Stencil& stencil, const Shape& result) {
  op.output(0, stencil.dtype, result);
  return [stencil, bytes = stencil.scratch_bytes(op.threads())](Run& run) {
    stencil.run({.x = run.in<float>(0), .y = run.out<float>(0), .y_stride = stencil.channels},
                run.scratch(bytes), run.pool());
  };
}

// Long lines fill vectors as they lie, each plane being an image of one channel. Otherwise the
// channels do, at the price of two Transposes.
Kernel pool_planes(Prepare& op, Stencil::Kind kind, const Window& window, std::string_view nhwc) {
  // A line's fixed cost is about that of transposing this many elements.
  constexpr int64_t kLeastWidth = 96;
  // In NHWC, bytes become floats, which only a small tensor can afford.
  constexpr size_t kMostWidenedBytes = 1 << 18;
  const DType dtype = op.dtype(0);
  const Stencil planes(kind, op.shape(0).elements(0, 2), 1, squeezed(window), dtype);
  const bool many_bytes = size_of(dtype) == 1 && op.size(0) > kMostWidenedBytes;
  const bool is_wide = size_of(dtype) != 2 && planes.window.input.back() >= kLeastWidth;
  if (is_narrow(planes) && (many_bytes || is_wide))
    return pool_by_stencil(op, planes, planar_shape(op));
  if (many_bytes) return pool_plainly(op, {PlainPool::Kind::maximum, window});
  return run_channels_last(op, nhwc, op.attributes());
}

Stencil::Kind kind_of_mean(const Prepare& op) {
  return counts_pads(op) ? Stencil::Kind::padded_mean : Stencil::Kind::mean;
}

Kernel max_pool(Prepare& op) {
  const Window window = pooling_window(op.attributes(), op.shape(0).slice(2));
  const DType dtype = op.dtype(0);
  if (dtype != DType::float64 && !op.has_output(1)) {
    return pool_planes(op, Stencil::Kind::maximum, window, kFusedMaxPool);
  }
  if (size_of(dtype) == 2) return computed_in(op, DType::float32);
  return pool_plainly(op, {.kind = PlainPool::Kind::maximum,
                           .window = window,
                           .column_major = op.attributes().integer_or("storage_order", 0) != 0});
}

Kernel average_pool(Prepare& op) {
  const Window window = pooling_window(op.attributes(), op.shape(0).slice(2));
  if (op.dtype(0) != DType::float64)
    return pool_planes(op, kind_of_mean(op), window, kFusedAveragePool);
  return pool_plainly(
      op, {counts_pads(op) ? PlainPool::Kind::padded_mean : PlainPool::Kind::mean, window});
}

Kernel lp_pool(Prepare& op) {
  return pool_plainly(op, {PlainPool::Kind::norm,
                           pooling_window(op.attributes(), op.shape(0).slice(2)), norm_order(op)});
}

Kernel pool_channels_last(Prepare& op, Stencil::Kind kind) {
  const Shape& x = op.shape(0);
  const Window window = pooling_window(op.attributes(), x.slice(1, x.size() - 1));
  return pool_by_stencil(op, Stencil(kind, x[0], x.back(), squeezed(window)),
                         pooled_nhwc_shape(op));
}

Kernel fused_max_pool(Prepare& op) { return pool_channels_last(op, Stencil::Kind::maximum); }
Kernel fused_average_pool(Prepare& op) { return pool_channels_last(op, kind_of_mean(op)); }

constexpr Rules pool_rules(void (*shape)(const Infer&), Role role) {
  return {.shape = shape, .role = role, .any_rank = true};
}

constexpr OpRow kRows[] = {
    {"MaxPool",
     {1, 8, 10, 11, 12, 22},
     max_pool,
     pool_rules(infer_pool, Role::ranks),
     "Transpose onnxrun:MaxPool"},
    {"AveragePool",
     {1, 7, 10, 11, 19, 22},
     average_pool,
     pool_rules(infer_pool, Role::computes),
     "Transpose onnxrun:AveragePool"},
    {"LpPool", {1, 2, 11, 18, 22}, widened<lp_pool>, pool_rules(infer_pool, Role::computes)},
    {kFusedMaxPool, {1}, fused_max_pool, pool_rules(shaped<pooled_nhwc_shape>, Role::ranks)},
    {kFusedAveragePool,
     {1},
     fused_average_pool,
     pool_rules(shaped<pooled_nhwc_shape>, Role::computes)},
};

}  // namespace

Shape pooled_nhwc_shape(const Infer& op) {
  const Shape x = image_of(op);
  const Window window = pooling_window(op.attributes(), x.slice(1, x.size() - 1));
  return image_shape(x[0], window.output, x.back());
}

std::span<const OpRow> pool_ops() { return selected<kRows>(); }

}  // namespace onnxrun
