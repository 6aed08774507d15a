// The matrix products that quantised operators come down to.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/batched_product.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"

namespace onnxrun {

QuantizedWeights::QuantizedWeights(const NodeContext& op)
    : shape(op.shape(kQuantizedWeights)),
      is_signed(op.dtype(kQuantizedWeights) == DType::int8),
      packed(op.attributes().has("packed_shape")) {
  if (!packed) return;
  shape = Shape(op.attributes().integers("packed_shape"));
  is_signed = op.attributes().integer("packed_signed") != 0;
}

std::optional<Shape> weights_shape(const Infer& op) {
  if (op.attributes().has("packed_shape")) return Shape(op.attributes().integers("packed_shape"));
  return op.has_rank(kQuantizedWeights) ? std::optional(op.shape(kQuantizedWeights)) : std::nullopt;
}

DType integer_result_type(const Node& node, const Graph& graph) {
  if (node.input(kResultZero) != kNoValue) return graph.values[node.inputs[kResultZero]].dtype;
  return node.input(kDataScale) != kNoValue ? DType::float32 : DType::int32;
}

DType result_type(const NodeContext& op) {
  require(is_single(op, kResultScale) && is_single(op, kResultZero),
          "the output's scale and zero point must be scalars");
  if (op.has_input(kResultZero)) return op.dtype(kResultZero);
  return op.has_input(kDataScale) ? DType::float32 : DType::int32;
}

Requantization requantization(const Run& run, bool b_is_signed, const size_t* offsets,
                              const bool* varies) {
  const auto columns = [&]<class T>(size_t input, PerColumn<T>& target) {
    if (run.has_input(input)) target = {run.in<T>(input) + offsets[input], varies[input]};
  };
  Requantization how{.b_is_signed = b_is_signed};
  how.a.is_signed = run.dtype(kQuantizedData) == DType::int8;
  how.a.zero = quantized_at(run, kDataZero, offsets[kDataZero]);
  if (run.has_input(kDataScale)) {
    how.result = Requantization::Result::float32;
    how.a.scale = run.in<float>(kDataScale)[offsets[kDataScale]];
  }
  if (run.has_input(kResultZero)) {
    how.result = Requantization::Result::quantized;
    how.c = quantization_at(run, kResultScale, run.dtype(kResultZero));
  }
  columns(kWeightScale, how.b_scale);
  columns(kWeightZero, how.b_zero);
  columns(kIntegerBias, how.bias);
  columns(kRealBias, how.real_bias);
  return how;
}

QuantizedMatrix matrix_of(const uint8_t* quants, bool is_signed, const Shape& shape,
                          bool transposed) {
  const size_t rows = shape[shape.size() - 2];
  const size_t columns = shape.back();
  if (transposed) return {quants, is_signed, columns, rows, 1, columns};
  return {quants, is_signed, rows, columns, columns, 1};
}

Attributes attributes_of(const CompressedFormat& format, bool coarse) {
  return {{"element", static_cast<int>(format.element)},
          {"depth", static_cast<int64_t>(format.depth)},
          {"columns", static_cast<int64_t>(format.columns)},
          {"block", static_cast<int64_t>(format.block)},
          {"has_zeros", format.has_zeros ? 1 : 0},
          {"scale_type", static_cast<int>(format.scale_type)},
          {"coarse", coarse ? 1 : 0}};
}

namespace {

/// Splits a product into runs of rows that share a matrix of B and all their scales and zeros.
class IntegerMatMul {
 public:
  explicit IntegerMatMul(Prepare& op) : b_(op) {
    Shape a = op.shape(kQuantizedData);
    require(!a.empty() && !b_.shape.empty(), "cannot multiply scalars");
    const bool transposed = op.attributes().integer_or("transposed", 0) != 0;
    const bool a_is_vector = a.size() == 1;
    const bool b_is_vector = b_.shape.size() == 1;
    if (a_is_vector) a.insert(0, 1);
    if (b_is_vector) b_.shape.push_back(1);
    matrix_ = matrix_of(nullptr, b_.is_signed, b_.shape, transposed);
    require(a.back() == matrix_.depth, "cannot multiply {} by {}: the inner sizes differ", a,
            b_.shape);

    Shape b_batch = b_.shape.slice(0, b_.shape.size() - 2);
    b_batch.push_back(1);
    const Shape a_rows = a.slice(0, a.size() - 1);
    rows_ = broadcast(a_rows, b_batch);
    Shape result = rows_;
    result.push_back(matrix_.columns);
    strides_[kQuantizedData] = broadcast_strides(a_rows, rows_);
    strides_[kQuantizedWeights] = broadcast_strides(b_batch, rows_);
    for (const size_t input :
         {kDataScale, kDataZero, kWeightScale, kWeightZero, kIntegerBias, kRealBias}) {
      if (!is_single(op, input)) spread(input, op.shape(input), result);
    }
    choose_runs();

    op.count_flops(2.0 * result.elements() * matrix_.depth);
    if (a_is_vector) result.erase(result.size() - 2);
    if (b_is_vector) result.erase(result.size() - 1);
    op.output(0, result_type(op), result);
  }

  void operator()(Run& run) const {
    const size_t work = run.pool().threads() * integer_product_scratch(matrix_.depth);
    std::byte* scratch = run.scratch(
        work + (b_.packed ? 0 : packed_quantized_bound(matrix_.depth, matrix_.columns)));
    const uint8_t* packed_from = nullptr;
    for (size_t row = 0, rows = rows_.elements(); row < rows; row += run_) {
      size_t offsets[kIntegerInputs] = {};
      for (size_t input = 0; row > 0 && input < kIntegerInputs; ++input) {
        if (!strides_[input].empty()) offsets[input] = offset_of(row, rows_, strides_[input]);
      }
      if (!b_.packed) {
        QuantizedMatrix b = matrix_;
        b.data =
            run.in<uint8_t>(kQuantizedWeights) + offsets[kQuantizedWeights] * b.depth * b.columns;
        if (row == 0 || b.data != packed_from) pack(b, scratch + work);
        packed_from = b.data;
      }
      const Requantization how = requantization(run, b_.is_signed, offsets, varies_);
      multiply({.rows = run_,
                .depth = matrix_.depth,
                .columns = matrix_.columns,
                .a = run.in<uint8_t>(kQuantizedData) + offsets[kQuantizedData] * matrix_.depth,
                .a_stride = matrix_.depth,
                .b = b_.packed ? run.in(kQuantizedWeights) : scratch + work,
                .c = run.out(0) + row * matrix_.columns * how.result_size(),
                .c_stride = matrix_.columns,
                .how = how},
               run.pool(), scratch);
    }
  }

 private:
  void spread(size_t input, Shape shape, const Shape& result) {
    const bool of_a = input < kQuantizedWeights;
    if (of_a && shape.size() == 1) shape.push_back(1);
    require(broadcasts_to(shape, result) && (!of_a || shape.back() == 1),
            "a scale, zero point or bias of shape {} does not suit a product of shape {}", shape,
            result);
    varies_[input] = shape.back() != 1;
    strides_[input] = broadcast_strides(shape, result).slice(0, rows_.size());
  }

  /// Joins trailing axes for as long as A alone moves along them.
  void choose_runs() {
    for (size_t axis = rows_.size(); axis-- > 0; run_ *= rows_[axis]) {
      for (size_t input = 0; input < kIntegerInputs && rows_[axis] != 1; ++input) {
        const size_t stride = strides_[input].empty() ? 0 : strides_[input][axis];
        if (stride != (input == kQuantizedData ? run_ : 0)) return;
      }
    }
  }

  QuantizedWeights b_;
  QuantizedMatrix matrix_;
  /// The result's axes but the last, and each input's strides along them, if it moves.
  Shape rows_;
  Shape strides_[kIntegerInputs];
  bool varies_[kIntegerInputs] = {};
  size_t run_ = 1;
};

void infer_integer_product(const Infer& op) {
  std::optional<Shape> weights = weights_shape(op);
  if (!weights || !op.has_rank(kQuantizedData)) return;
  if (op.attributes().integer_or("transposed", 0) != 0 && weights->size() >= 2) {
    std::swap(weights->end()[-2], weights->back());
  }
  op.output(0, matmul_shape(op.shape(kQuantizedData), *weights));
}

Kernel by_floats(Prepare& op) {
  Composite graph(op);
  const auto convert = [&](std::string_view name, ValueId x, size_t scale) {
    return graph.add(name, {x, graph.input(scale), graph.input(scale + 1)});
  };
  const ValueId y = graph.add(
      "MatMul", {convert("DequantizeLinear", graph.input(kQuantizedData), kDataScale),
                 convert("DequantizeLinear", graph.input(kQuantizedWeights), kWeightScale)});
  return graph.finish({op.has_input(kResultZero) ? convert("QuantizeLinear", y, kResultScale) : y});
}

Kernel integer_mat_mul(Prepare& op) {
  const bool may_wrap =
      op.rank(kQuantizedData) > 0 && op.shape(kQuantizedData).back() > kMostExactDepth;
  if (may_wrap && op.attributes().has("never_wraps")) return by_floats(op);
  return IntegerMatMul(op);
}

void infer_compressed(const Infer& op) {
  const Shape weights{op.attributes().integer("depth"), op.attributes().integer("columns")};
  if (op.has_rank(0)) op.output(0, DType::float32, matmul_shape(op.shape(0), weights));
}

Kernel compressed_mat_mul(Prepare& op) {
  infer_compressed(op);
  const auto number = [&](std::string_view name) {
    return static_cast<size_t>(op.attributes().integer(name));
  };
  CompressedProduct product{
      .format = {static_cast<CompressedFormat::Element>(number("element")), number("depth"),
                 number("columns"), number("block"), number("has_zeros") != 0,
                 op.attributes().element_type("scale_type")},
      .coarse = number("coarse") != 0};
  if (op.attributes().has("levels")) product.levels = op.attributes().reals("levels").data();
  product.rows = op.shape(0).elements(0, op.rank(0) - 1);
  op.count_flops(2.0 * op.size(0) * product.format.columns);
  return [product](Run& run) {
    CompressedProduct bound = product;
    bound.a = run.in<float>(0);
    bound.b = run.in(1);
    bound.bias = run.in<float>(2);
    bound.c = run.out<float>(0);
    multiply(bound, run.workspace());
  };
}

constexpr OpRow kRows[] = {
    {kIntegerMatMul,
     {1},
     integer_mat_mul,
     {.shape = infer_integer_product, .any_rank = true, .type = integer_result_type},
     "DequantizeLinear MatMul QuantizeLinear"},
    {kCompressedMatMul,
     {1},
     compressed_mat_mul,
     {.shape = infer_compressed, .role = Role::computes, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> quantized_product_ops() { return selected<kRows>(); }

}  // namespace onnxrun
