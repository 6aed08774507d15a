// The operators that look up categories.

#include <numeric>

#include "ops/common/key_index.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/ml/common.hpp"

namespace onnxrun {
namespace {

/// Calls use(first, positions) for stretches of the first input, with each element's position among
/// the keys. With `as_integers`, floats are truncated first.
void look_up(const Run& run, const KeyIndex& index, bool as_integers,
             FunctionRef<void(size_t, std::span<const int32_t>)> use) {
  constexpr size_t kStretch = 256;
  const DType dtype = run.dtype(0);
  run.pool().for_ranges(run.size(0), 5, [&](size_t first, size_t last, size_t) {
    int64_t integers[kStretch];
    int32_t positions[kStretch];
    for (; first < last; first += kStretch) {
      const size_t count = std::min(kStretch, last - first);
      if (as_integers) {
        index.find(DType::int64, input_as(run, 0, first, count, integers), count, positions);
      } else {
        index.find(dtype, run.in(0) + first * size_of(dtype), count, positions);
      }
      use(first, {positions, count});
    }
  });
}

const KeyIndex* shared_index(Prepare& op, const Tensor& keys) {
  return op.shared(static_cast<int64_t>(keys.dtype()), [&] { return KeyIndex(keys); });
}

/// What an element that is no key becomes.
Tensor default_value(const Attributes& attributes, DType dtype) {
  const Tensor& value =
      one_of(attributes, {"default_tensor", dtype == DType::string ? "default_string"
                                            : is_float(dtype)      ? "default_float"
                                                                   : "default_int64"});
  require(value.size() == 1 && (value.dtype() == DType::string) == (dtype == DType::string),
          "the default is {}, but the values are {}", describe(value), dtype);
  return value.dtype() == dtype ? value : value.cast(dtype);
}

Kernel translate(Prepare& op, const Tensor& keys, const Tensor& values) {
  require(keys.size() == values.size(), "there are {} keys but {} values", keys.size(),
          values.size());
  const KeyIndex* index = shared_index(op, keys);
  index->check_type(op.dtype(0));
  op.output(0, values.dtype(), op.shape(0));
  return [index, values, otherwise = default_value(op.attributes(), values.dtype())](Run& run) {
    look_up(run, *index, false, [&](size_t first, std::span<const int32_t> positions) {
      dispatch_width(values.dtype(), [&]<class T>(const T&) {
        const T* known = reinterpret_cast<const T*>(values.bytes());
        const T* unknown = reinterpret_cast<const T*>(otherwise.bytes());
        T* y = run.out<T>(0) + first;
        for (const int32_t at : positions) *y++ = *(at < 0 ? unknown : known + at);
      });
    });
  };
}

Kernel translate_either_way(Prepare& op, const Tensor& strings, const Tensor& integers) {
  return op.dtype(0) == DType::string ? translate(op, strings, integers)
                                      : translate(op, integers, strings);
}

const Tensor& encoded_values(const Attributes& attributes) {
  return one_of(attributes, {"values_tensor", "values_strings", "values_int64s", "values_floats"});
}

DType translated_type(const Node& node, const Graph& graph) {
  if (node.version > 1) return encoded_values(node.attributes).dtype();
  const DType from = graph.values[node.inputs[0]].dtype;
  return from == DType::undefined ? from : from == DType::string ? DType::int64 : DType::string;
}

constexpr Rules kTranslates{.shape = like_input, .type = translated_type};

Kernel category_mapper(Prepare& op) {
  return translate_either_way(op, one_of(op.attributes(), {"cats_strings"}),
                              one_of(op.attributes(), {"cats_int64s"}));
}

Kernel label_encoder(Prepare& op) {
  const Attributes& attributes = op.attributes();
  if (op.version() == 1) {
    const Tensor& classes = one_of(attributes, {"classes_strings"});
    Tensor numbers(DType::int64, classes.shape());
    std::iota(numbers.data<int64_t>().begin(), numbers.data<int64_t>().end(), 0);
    return translate_either_way(op, classes, numbers);
  }
  return translate(
      op, one_of(attributes, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
      encoded_values(attributes));
}

const Tensor& categories_of(const Infer& op) {
  return one_of(op.attributes(), {op.dtype(0) == DType::string ? "cats_strings" : "cats_int64s"});
}

void infer_one_hot(const Infer& op) {
  Shape shape = op.shape(0);
  shape.push_back(op.dtype(0) == DType::undefined ? kUnknown
                                                  : static_cast<int64_t>(categories_of(op).size()));
  op.output(0, DType::float32, shape);
}

Kernel one_hot_encoder(Prepare& op) {
  infer_one_hot(op);
  const bool numeric = op.dtype(0) != DType::string;
  const KeyIndex* index = shared_index(op, categories_of(op));
  return [index, numeric, lenient = op.attributes().integer("zeros") != 0](Run& run) {
    look_up(run, *index, numeric, [&](size_t first, std::span<const int32_t> positions) {
      float* y = run.out<float>(0) + first * index->size();
      std::fill_n(y, positions.size() * index->size(), 0.0F);
      for (size_t i = 0; i < positions.size(); ++i) {
        require(lenient || positions[i] >= 0, "element {} is of no known category", first + i);
        if (positions[i] >= 0) y[i * index->size() + positions[i]] = 1;
      }
    });
  };
}

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:CategoryMapper", {1}, category_mapper, kTranslates},
    {"ai.onnx.ml:LabelEncoder", {1, 2, 4}, label_encoder, kTranslates},
    {"ai.onnx.ml:OneHotEncoder", {1}, one_hot_encoder, {infer_one_hot}},
};

}  // namespace

std::span<const OpRow> category_ops() { return selected<kRows>(); }

}  // namespace onnxrun
