// The operators that look up categories, and those that read or make maps.

#include <charconv>
#include <numeric>

#include "ops/common/key_index.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"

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
        index.find(DType::int64, input_as(run, first, count, integers), count, positions);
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
      one_of(attributes, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

Kernel one_hot_encoder(Prepare& op) {
  const bool numeric = op.dtype(0) != DType::string;
  const KeyIndex* index =
      shared_index(op, one_of(op.attributes(), {numeric ? "cats_int64s" : "cats_strings"}));
  Shape shape = op.shape(0);
  shape.push_back(index->size());
  op.output(0, DType::float32, shape);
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

Kernel dict_vectorizer(Prepare& op) {
  const KeyIndex* index =
      shared_index(op, one_of(op.attributes(), {"string_vocabulary", "int64_vocabulary"}));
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
    return result;
  }
  dispatch<float, int64_t>(dtype, [&]<class T>(T) {
    std::ranges::transform(
        values.data<std::string>(), result.data<T>().begin(), [](const std::string& text) {
          T number{};
          const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
          require(parsed.ec == std::errc(), "\"{}\" is not a number", text);
          return number;
        });
  });
  return result;
}

[[gnu::cold]] void cast_map(Run& run) {
  const Attributes& attributes = run.attributes();
  constexpr DType kTargets[] = {DType::float32, DType::string, DType::int64};
  const DType dtype = kTargets[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const auto keys = run.value(0).keys().data<int64_t>();
  int64_t width = std::ssize(keys);
  std::vector<int32_t> positions(keys.size());
  if (attributes.choice("map_form", {"DENSE", "SPARSE"}) == 0) {
    std::vector<int64_t> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    KeyIndex(Tensor::view(sorted, {width}))
        .find(DType::int64, keys.data(), width, positions.data());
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

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:CastMap", {1}, cast_map},
    {"ai.onnx.ml:CategoryMapper", {1}, category_mapper},
    {"ai.onnx.ml:DictVectorizer", {1}, dict_vectorizer},
    {"ai.onnx.ml:LabelEncoder", {1, 2, 4}, label_encoder},
    {"ai.onnx.ml:OneHotEncoder", {1}, one_hot_encoder},
    {"ai.onnx.ml:ZipMap", {1}, zip_map},
};

}  // namespace

std::span<const OpRow> category_ops() { return selected<kRows>(); }

}  // namespace onnxrun
