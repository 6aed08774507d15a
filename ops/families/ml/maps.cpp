// The operators that read or make maps.

#include <numeric>
#include "ops/common/key_index.hpp"
#include "ops/families/elementwise/cast_text.hpp"
#include "ops/families/families.hpp"

#include "ops/families/ml/common.hpp"

namespace onnxrun {
namespace {

/// Row [1,width], with values[i] at positions[i] where that is inside, and zeros elsewhere.
Tensor spread(const Tensor& values, std::span<const int32_t> positions, int64_t width) {
  Tensor row = Tensor::zeros(values.dtype(), {1, width});
  const size_t bytes = size_of(values.dtype());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < 0) continue;
    copy_elements(values.dtype(), values.bytes() + i * bytes, row.bytes() + positions[i] * bytes,
                  1);
  }
  return row;
}

const Tensor& vocabulary_of(const Attributes& attributes) {
  return one_of(attributes, {"string_vocabulary", "int64_vocabulary"});
}

void infer_vectorized(const Infer& op) {
  op.output(0, {1, static_cast<int64_t>(vocabulary_of(op.attributes()).size())});
}

Kernel dict_vectorizer(Prepare& op) {
  const KeyIndex* index = op.shared(0, [&] { return KeyIndex(vocabulary_of(op.attributes())); });
  return [index](Run& run) {
    const Tensor& keys = run.value(0).keys();
    auto* positions = run.scratch<int32_t>(keys.size());
    if (keys.size() > 0) {
      index->check_type(keys.dtype());
      index->find(keys.dtype(), keys.bytes(), keys.size(), positions);
    }
    run.set(0, spread(run.value(0).values(), {positions, keys.size()}, index->size()));
  };
}

/// A number becomes a string with six decimals.
Tensor cast_values(const Tensor& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  if (values.dtype() != DType::string && dtype != DType::string) return values.cast(dtype);
  Tensor result(dtype, values.shape());
  if (dtype == DType::string) {
    std::ranges::transform(to_reals(values), result.data<std::string>().begin(),
                           [](double x) { return fmt::format("{:f}", x); });
  } else {
    parse_numbers(values, result, {});
  }
  return result;
}

void cast_map(Run& run) {
  const Attributes& attributes = run.attributes();
  constexpr DType kTargets[] = {DType::float32, DType::string, DType::int64};
  const DType dtype = kTargets[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const auto keys = run.value(0).keys().data<int64_t>();
  int64_t width = std::ssize(keys);
  std::vector<int32_t> positions(keys.size());
  if (attributes.choice("map_form", {"DENSE", "SPARSE"}) == 0) {
    std::vector<int32_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    if (!std::ranges::is_sorted(keys))
      std::ranges::sort(order, {}, [&](int32_t i) { return keys[i]; });
    for (int32_t place = 0; place < width; ++place) positions[order[place]] = place;
  } else {
    width = attributes.integer("max_map");
    require(width >= 0 && width <= INT32_MAX, "max_map cannot be {}", width);
    for (size_t i = 0; i < keys.size(); ++i) {
      require(keys[i] >= 0 && keys[i] < width, "key {} is outside max_map {}", keys[i], width);
      positions[i] = keys[i];
    }
  }
  run.set(0, spread(cast_values(run.value(0).values(), dtype), positions, width));
}

Kernel zip_map(Prepare& op) {
  const FeatureRows x(op.shape(0));
  const Tensor& keys = one_of(op.attributes(), {"classlabels_strings", "classlabels_int64s"});
  require(keys.size() == x.features, "there are {} labels for {} columns", keys.size(), x.features);
  return [x, keys = keys.to_owned()](Run& run) {
    // The maps share the keys, and one copy of the values.
    const auto values = std::make_shared<const Tensor>(run.input(0).clone());
    std::vector<Value> maps;
    maps.reserve(x.rows);
    for (int64_t row = 0; row < x.rows; ++row) {
      const float* first = values->data<float>().data() + row * x.features;
      maps.push_back(Value::map(keys, Tensor::view(DType::float32, keys.shape(), first, values)));
    }
    run.set(0, Value::sequence(std::move(maps)));
  };
}

void infer_cast_map(const Infer& op) { op.output(0, {1, kUnknown}); }

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:CastMap", {1}, cast_map, {.shape = infer_cast_map, .any_rank = true}},
    {"ai.onnx.ml:DictVectorizer",
     {1},
     dict_vectorizer,
     {.shape = infer_vectorized, .any_rank = true}},
    {"ai.onnx.ml:ZipMap", {1}, zip_map},
};

}  // namespace

std::span<const OpRow> map_ops() { return selected<kRows>(); }

}  // namespace onnxrun
