// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/quantization/quantized.hpp"
#include "ops/kernels/program/conversion.hpp"

namespace onnxrun {
namespace {

constexpr size_t kData = 0;
constexpr size_t kScale = 1;
constexpr size_t kZeroPoint = 2;

// Nanoseconds for an element.
constexpr double kVectorCost = 0.1;
constexpr double kScalarCost = 4;

/// Which scale and zero point each element uses. The data is seen as [outer, length, inner].
class Granularity {
 public:
  explicit Granularity(const Prepare& op) : count_(op.size(kData)) {
    const Shape& data = op.shape(kData);
    const Shape& scale = op.shape(kScale);
    const bool single = op.size(kScale) == 1;
    if (op.has_input(kZeroPoint)) {
      require(op.shape(kZeroPoint) == scale || (single && op.size(kZeroPoint) == 1),
              "the zero point's shape {} differs from the scale's {}", op.shape(kZeroPoint), scale);
    }
    const int64_t block = op.attributes().integer_or("block_size", 0);
    require(block >= 0, "block_size is {}, but must not be negative", block);
    run_ = count_;
    if (single) return;

    // A vector has only one axis to mean, whatever the default says.
    const size_t axis =
        data.size() == 1 ? 0 : resolve_axis(op.attributes().integer_or("axis", 1), data.size());
    length_ = data[axis];
    inner_ = data.elements(axis + 1);
    Shape wanted{data[axis]};
    if (block > 0) {
      block_ = std::min<size_t>(block, std::max<size_t>(length_, 1));
      wanted = data;
      wanted[axis] = ceil_div(length_, block_);
    }
    require(scale == wanted, "the scale has shape {}, but axis {} of {} needs {}", scale, axis,
            data, wanted);
    run_ = block_ == 0 ? inner_ : inner_ == 1 ? block_ : 1;
  }

  size_t count() const { return count_; }
  /// How many neighbouring elements share a scale, at best.
  size_t run() const { return run_; }

  /// Calls visit(first, count, parameter, step) on stretches that cover [first, last). The i-th
  /// element of a stretch uses the scale at parameter + i * step, where step is 0 or 1.
  void walk(size_t first, size_t last,
            FunctionRef<void(size_t, size_t, size_t, size_t)> visit) const {
    if (length_ == 0) return visit(first, last - first, 0, 0);
    while (first < last) {
      const size_t inner = first % inner_;
      const size_t position = first / inner_ % length_;
      size_t count = inner_ - inner;
      size_t parameter = position;
      if (block_ > 0) {
        const size_t outer = first / inner_ / length_;
        parameter = (outer * ceil_div(length_, block_) + position / block_) * inner_ + inner;
        if (inner_ == 1) count = std::min(block_ - position % block_, length_ - position);
      } else if (inner_ == 1) {
        count = length_ - position;
      }
      count = std::min(count, last - first);
      visit(first, count, parameter, (block_ > 0) != (inner_ == 1) ? 1 : 0);
      first += count;
    }
  }

 private:
  size_t count_;
  size_t run_ = 0;
  size_t length_ = 0;
  size_t inner_ = 1;
  size_t block_ = 0;
};

/// The kernel for 8-bit quantised values and float32, where long stretches share a scale.
template <class From, class To>
Kernel by_vectors(const Granularity& granularity, DType quants,
                  void (*loop)(const From*, To*, size_t, Quantization)) {
  return [=](Run& run) {
    run.pool().for_ranges(granularity.count(), kVectorCost, [&](size_t begin, size_t end, size_t) {
      granularity.walk(begin, end, [&](size_t first, size_t count, size_t parameter, size_t) {
        loop(run.in<From>(kData) + first, run.out<To>(0) + first, count,
             quantization_at(run, kScale, quants, parameter));
      });
    });
  };
}

constexpr size_t kTile = 256;

/// Some elements with their scales and zero points.
template <class T>
struct Tile {
  size_t count;
  T data[kTile];
  T scale[kTile];
  T zero[kTile];
};

/// The kernel for any types: `compute` turns a tile's data into the output's values.
template <class T, class Compute>
Kernel by_tiles(const Granularity& granularity, Rounding rounding, Compute compute) {
  return [=](Run& run) {
    const size_t parameters = run.size(kScale);
    T* scales = run.scratch<T>(2 * parameters);
    T* zeros = scales + parameters;
    cast_elements(run.dtype(kScale), run.in(kScale), kDTypeOf<T>, scales, parameters);
    std::fill_n(zeros, parameters, T{0});
    if (run.has_input(kZeroPoint)) {
      cast_elements(run.dtype(kZeroPoint), run.in(kZeroPoint), kDTypeOf<T>, zeros, parameters);
    }
    const DType from = run.dtype(kData);
    const DType to = run.output(0).dtype();
    run.pool().for_ranges(granularity.count(), kScalarCost, [&](size_t begin, size_t end, size_t) {
      for (Tile<T> tile; begin < end; begin += tile.count) {
        tile.count = std::min(kTile, end - begin);
        cast_elements(from, run.in(kData) + begin * size_of(from), kDTypeOf<T>, tile.data,
                      tile.count);
        granularity.walk(begin, begin + tile.count,
                         [&](size_t first, size_t count, size_t parameter, size_t step) {
                           for (size_t i = 0; i < count; ++i) {
                             tile.scale[first - begin + i] = scales[parameter + i * step];
                             tile.zero[first - begin + i] = zeros[parameter + i * step];
                           }
                         });
        compute(tile);
        cast_elements(kDTypeOf<T>, tile.data, to, run.out(0) + begin * size_of(to), tile.count,
                      rounding);
      }
    });
  };
}

/// An attribute that names a type, or is 0 or absent.
DType named_type(const Prepare& op, std::string_view name, DType otherwise) {
  return op.attributes().integer_or(name, 0) == 0 ? otherwise : op.attributes().element_type(name);
}

template <class T>
void round_to(DType precision, T* values, size_t count) {
  if (size_of(precision) >= sizeof(T)) return;
  T narrow[kTile];
  cast_elements(kDTypeOf<T>, values, precision, narrow, count);
  cast_elements(precision, narrow, kDTypeOf<T>, values, count);
}

template <class T>
Kernel quantize_by_tiles(const Prepare& op, const Granularity& granularity, DType precision,
                         DType quants) {
  const bool integral = is_integer(quants);
  const T levels = std::ldexp(T{1}, bits_of(quants));
  const T low = is_signed_integer(quants) ? -levels / 2 : 0;
  const T high = low + levels - 1;
  const bool has_zero = op.has_input(kZeroPoint);
  // The float8 formats keep the sign of zero; the narrower ones add their zero point regardless.
  const bool always_add = has_zero && bits_of(quants) < 8;
  const Rounding rounding{.saturate = op.attributes().integer_or("saturate", 1) != 0};
  return by_tiles<T>(granularity, rounding, [=](Tile<T>& tile) {
    round_to(precision, tile.data, tile.count);
    round_to(precision, tile.scale, tile.count);
    for (size_t i = 0; i < tile.count; ++i) tile.data[i] /= tile.scale[i];
    round_to(precision, tile.data, tile.count);
    for (size_t i = 0; i < tile.count; ++i) {
      T& value = tile.data[i];
      if (integral) {
        value = std::min(high, std::max(low, std::rint(value) + tile.zero[i]));
      } else if (always_add || tile.zero[i] != 0) {
        value += tile.zero[i];
      }
    }
  });
}

bool suits_vectors(const Prepare& op, const Granularity& granularity, DType real, DType quants) {
  return real == DType::float32 && op.dtype(kScale) == DType::float32 && is_8_bit(quants) &&
         (op.size(kScale) == 1 || granularity.run() >= 4);
}

Kernel quantize_linear(Prepare& op) {
  const Granularity granularity(op);
  const DType implied = op.has_input(kZeroPoint) ? op.dtype(kZeroPoint) : DType::uint8;
  const DType quants = named_type(op, "output_dtype", implied);
  require(!op.has_input(kZeroPoint) || quants == implied,
          "output_dtype is {}, but the zero point is {}", quants, implied);
  require(
      bits_of(quants) <= (is_integer(quants) ? 16 : 8) && (is_integer(quants) || is_float(quants)),
      "cannot quantise to {}", quants);
  op.output(0, quants, op.shape(kData));

  DType precision = named_type(op, "precision", op.dtype(kScale));
  // Neither of these can hold a quotient.
  if (precision == DType::float8e8m0) precision = DType::float32;
  if (precision == DType::int32) precision = DType::float64;
  require(is_float(precision), "precision is {}, but must be a floating-point type", precision);
  if (precision == DType::float64) {
    return quantize_by_tiles<double>(op, granularity, precision, quants);
  }
  if (precision == DType::float32 && suits_vectors(op, granularity, op.dtype(kData), quants)) {
    return by_vectors(granularity, quants, quantize);
  }
  return quantize_by_tiles<float>(op, granularity, precision, quants);
}

Kernel dequantize_linear(Prepare& op) {
  const Granularity granularity(op);
  const DType real = named_type(op, "output_dtype", op.dtype(kScale));
  require(real == DType::float32 || real == DType::float16 || real == DType::bfloat16,
          "cannot dequantise to {}; set output_dtype to float32, float16 or bfloat16", real);
  op.output(0, real, op.shape(kData));
  if (suits_vectors(op, granularity, real, op.dtype(kData))) {
    return by_vectors(granularity, op.dtype(kData), dequantize);
  }
  return by_tiles<float>(granularity, {}, [](Tile<float>& tile) {
    for (size_t i = 0; i < tile.count; ++i) {
      tile.data[i] = (tile.data[i] - tile.zero[i]) * tile.scale[i];
    }
  });
}

ValueRange span_of_input(Run& run) {
  const size_t threads = run.pool().threads();
  ValueRange* spans = run.scratch<ValueRange>(threads);
  std::fill_n(spans, threads, ValueRange{});
  const auto unite = [](ValueRange& whole, ValueRange part) {
    whole = {std::min(whole.low, part.low), std::max(whole.high, part.high)};
  };
  run.pool().for_ranges(run.size(0), kVectorCost, [&](size_t first, size_t last, size_t thread) {
    unite(spans[thread], span_with_zero(run.in<float>(0) + first, last - first));
  });
  for (size_t thread = 1; thread < threads; ++thread) unite(spans[0], spans[thread]);
  return spans[0];
}

void infer_dynamic_quantize(const Infer& op) {
  if (op.has_rank(0)) op.output(0, DType::uint8, op.shape(0));
  op.output(1, DType::float32, {});
  op.output(2, DType::uint8, {});
}

Kernel dynamic_quantize_linear(Prepare& op) {
  infer_dynamic_quantize(op);
  return [](Run& run) {
    const Quantization to = quantization_over(span_of_input(run));
    if (run.has_output(1)) *run.out<float>(1) = to.scale;
    if (run.has_output(2)) *run.out<uint8_t>(2) = to.zero;
    if (!run.has_output(0)) return;
    run.pool().for_ranges(run.size(0), kVectorCost, [&](size_t first, size_t last, size_t) {
      quantize(run.in<float>(0) + first, run.out<uint8_t>(0) + first, last - first, to);
    });
  };
}

AxisRule scale_axes(const Node& node, const Graph& graph) {
  if (node.attributes.integer_or("block_size", 0) != 0) return {};
  const Shape* scale = graph.shape(node.inputs[kScale]);
  if (scale != nullptr && count_of(*scale) == 1) return {.kind = AxisRule::Kind::elementwise};
  return node.attributes.has("axis") ? AxisRule{.kind = AxisRule::Kind::axis} : AxisRule{};
}

DType quantized_type(const Node& node, const Graph& /*graph*/) {
  return node.input(kZeroPoint) == kNoValue ? DType::uint8 : DType::undefined;
}

DType dequantized_type(const Node& node, const Graph& graph) {
  return graph.values[node.inputs[kScale]].dtype;
}

constexpr OpRow kRows[] = {
    {"QuantizeLinear",
     {10, 13, 19, 21, 23, 24, 25, 28},
     quantize_linear,
     {.shape = like_input, .axes = scale_axes, .any_rank = true, .type = quantized_type}},
    {"DequantizeLinear",
     {10, 13, 19, 21, 23, 24, 25, 28},
     dequantize_linear,
     {.shape = like_input, .axes = scale_axes, .any_rank = true, .type = dequantized_type}},
    {"DynamicQuantizeLinear",
     {11},
     dynamic_quantize_linear,
     {.shape = infer_dynamic_quantize, .axes = kEachElement.axes, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> linear_quantization_ops() { return selected<kRows>(); }

}  // namespace onnxrun
