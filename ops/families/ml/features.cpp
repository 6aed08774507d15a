// The operators that rescale, fill in, pick and join numeric features.

#include <cmath>

#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/ml/common.hpp"
#include "ops/kernels/normalize.hpp"

namespace onnxrun {
namespace {

template <class Body>
Kernel for_numbers(DType dtype, const Body& body) {
  return dispatch<float, double, int64_t, int32_t>(dtype, body);
}

/// A value for each feature, from a list that may have one for all.
template <class T>
std::vector<T> per_feature(const Tensor& values, int64_t features) {
  require(values.size() == 1 || values.size() == features, "there are {} values for {} features",
          values.size(), features);
  std::vector<T> converted(values.size());
  convert(values.dtype(), values.bytes(), kDTypeOf<T>, converted.data(), values.size());
  if (values.size() == 1) converted.resize(features, converted[0]);
  return converted;
}

int64_t last_axis(const Prepare& op) { return op.rank(0) == 0 ? 1 : op.shape(0).back(); }

/// Runs compute(x, y) in float32 if the input is that, otherwise in float64, for a float32 output.
template <class T, class Compute>
void compute_to_floats(const Run& run, const Compute& compute) {
  if constexpr (std::is_same_v<T, float>) {
    compute(run.in<float>(0), run.out<float>(0));
  } else {
    auto* y = run.scratch<double>(run.size(0));
    compute(input_as(run, 0, 0, run.size(0), y), y);
    cast_elements(DType::float64, y, DType::float32, run.out(0), run.size(0));
  }
}

DType working_type(DType dtype) { return dtype == DType::float32 ? dtype : DType::float64; }

Kernel scaler(Prepare& op) {
  op.output(0, DType::float32, op.shape(0));
  if (op.size(0) == 0) return {};
  const int64_t features = last_axis(op);
  const Tensor* offset = find_any(op.attributes(), {"offset"});
  const Tensor* scale = find_any(op.attributes(), {"scale"});
  return dispatch<float, double>(working_type(op.dtype(0)), [&]<class T>(T) -> Kernel {
    return [features, mean = per_feature<T>(offset ? *offset : Tensor::scalar(0.0F), features),
            factor = per_feature<T>(scale ? *scale : Tensor::scalar(1.0F), features),
            bias = std::vector<T>(features, -T{0})](Run& run) {
      compute_to_floats<T>(run, [&](const T* x, T* y) {
        normalize(FixedNormalization<T>{static_cast<int64_t>(run.size(0)) / features, features, 1,
                                        x, y, mean.data(), factor.data(), bias.data()},
                  run.pool());
      });
    };
  });
}

enum class Norm : uint8_t { max, l1, l2 };

// Rows of features are short, too short for the kernels behind LpNormalization.
template <class T>
void normalize_row(Norm norm, const T* x, float* y, int64_t length) {
  // Four partial results at a time, which the compiler keeps in a vector.
  const auto fold = [&](T start, const auto& term, const auto& join) {
    T parts[4] = {start, start, start, start};
    int64_t i = 0;
    for (; i + 4 <= length; i += 4) {
      for (int64_t k = 0; k < 4; ++k) parts[k] = join(parts[k], term(x[i + k]));
    }
    if (i > 0) start = join(join(parts[0], parts[1]), join(parts[2], parts[3]));
    for (; i < length; ++i) start = join(start, term(x[i]));
    return start;
  };
  T divisor = 0;
  if (norm == Norm::max) {
    divisor = fold(x[0], std::identity(), [](T a, T b) { return a > b ? a : b; });
  } else if (norm == Norm::l1) {
    divisor = fold(
        0, [](T v) { return std::abs(v); }, std::plus<T>());
  } else {
    divisor = std::sqrt(fold(
        0, [](T v) { return v * v; }, std::plus<T>()));
  }
  if (divisor == 0) divisor = 1;
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) y[i] = static_cast<float>(x[i] / divisor);
}

Kernel normalizer(Prepare& op) {
  const FeatureRows shape(op.shape(0));
  const auto norm = static_cast<Norm>(op.attributes().choice("norm", {"MAX", "L1", "L2"}));
  op.output(0, DType::float32, op.shape(0));
  // The result is float32, which also holds the squares of any int32.
  const DType compute = size_of(op.dtype(0)) == 4 ? DType::float32 : DType::float64;
  return dispatch<float, double>(compute, [&]<class T>(T) -> Kernel {
    return [shape, norm](Run& run) {
      const T* x = input_as(run, 0, 0, run.size(0),
                            run.scratch<T>(run.dtype(0) == kDTypeOf<T> ? 0 : run.size(0)));
      const int64_t length = shape.features;
      run.pool().for_ranges(shape.rows, 2 + length / 2.0, [&](size_t first, size_t last, size_t) {
        for (size_t row = first; row < last; ++row) {
          normalize_row(norm, x + row * length, run.out<float>(0) + row * length, length);
        }
      });
    };
  });
}

Kernel binarizer(Prepare& op) {
  op.output(0, op.dtype(0), op.shape(0));
  return for_numbers(op.dtype(0), [&]<class T>(T) -> Kernel {
    // An integer exceeds a threshold exactly when it exceeds that threshold's floor.
    const double real = op.attributes().real("threshold");
    using Bound = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
    const double bound = std::is_integral_v<T> ? std::floor(real) : real;
    Bound threshold;
    convert(DType::float64, &bound, kDTypeOf<Bound>, &threshold, 1);
    return [threshold](Run& run) {
      std::transform(run.in<T>(0), run.in<T>(0) + run.size(0), run.out<T>(0),
                     [threshold](T x) { return static_cast<T>(x > threshold); });
    };
  });
}

Kernel imputer(Prepare& op) {
  const Attributes& attributes = op.attributes();
  op.output(0, op.dtype(0), op.shape(0));
  if (op.size(0) == 0) return {};
  return for_numbers(op.dtype(0), [&]<class T>(T) -> Kernel {
    constexpr bool kReal = std::is_floating_point_v<T>;
    const T missing = kReal ? static_cast<T>(attributes.real("replaced_value_float"))
                            : static_cast<T>(attributes.integer("replaced_value_int64"));
    const Tensor& values =
        one_of(attributes, {kReal ? "imputed_value_floats" : "imputed_value_int64s"});
    return [missing, imputed = per_feature<T>(values, last_axis(op))](Run& run) {
      const T* x = run.in<T>(0);
      T* y = run.out<T>(0);
      const T* replacements = imputed.data();
      const size_t length = imputed.size();
      const T wanted = missing;
      const bool wants_nan = std::isnan(wanted);
      for (const T* end = x + run.size(0); x != end; x += length, y += length) {
#pragma omp simd
        for (size_t i = 0; i < length; ++i) {
          const T value = x[i];
          const T replacement = replacements[i];
          y[i] = (value == wanted) | (wants_nan & std::isnan(value)) ? replacement : value;
        }
      }
    };
  });
}

Shape extracted_shape(const Infer& op) {
  require(op.rank(0) > 0, "the input is a scalar");
  Shape shape = op.shape(0);
  shape.back() = op.count(1);
  if (shape.size() == 1) shape.insert(0, 1);  // Converters count on this.
  return shape;
}

Kernel array_feature_extractor(Prepare& op) {
  const Shape shape = extracted_shape(op);
  op.output(0, op.dtype(0), shape);
  return [features = op.shape(0).back(), rows = shape.elements(0, shape.size() - 1)](Run& run) {
    const auto indices = run.input(1).data<int64_t>();
    for (const int64_t index : indices) {
      require(index >= 0 && index < features, "index {} is outside {} features", index, features);
    }
    dispatch_width(run.dtype(0), [&]<class T>(const T&) {
      const T* x = run.in<T>(0);
      T* y = run.out<T>(0);
      for (int64_t row = 0; row < rows; ++row, x += features) {
        for (const int64_t index : indices) *y++ = x[index];
      }
    });
  };
}

/// An input is cut, or padded with zeros, to its entry in inputdimensions.
struct Vectorized {
  struct Part {
    int64_t features;
    int64_t columns;
  };

  explicit Vectorized(const Infer& op) {
    const auto declared = op.attributes().integers("inputdimensions");
    require(declared.empty() || declared.size() == op.input_count(),
            "inputdimensions has {} values for {} inputs", declared.size(), op.input_count());
    const auto widen_by = [](int64_t width, int64_t columns) {
      require(columns >= 0 && columns <= INT64_MAX - width, "inputdimensions holds {}", columns);
      return width + columns;
    };
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Shape& input = op.shape(i);
      const bool batched = input.size() > 1;
      const int64_t rows = batched ? input[0] : 1;
      require(may_equal(rows, shape[0]), "the inputs {} and {} differ in their rows", op.shape(0),
              input);
      const int64_t features = count_of(input, batched);
      parts.push_back(
          {features, declared.empty() ? features : std::max(declared[i], kUnknown + 1)});
      shape = {fuller(rows, shape[0]), computed(widen_by, shape[1], parts[i].columns)};
    }
  }

  std::vector<Part> parts;
  Shape shape{kUnknown, 0};
};

Shape vectorized_shape(const Infer& op) { return Vectorized(op).shape; }

Kernel feature_vectorizer(Prepare& op) {
  const Vectorized plan(op);
  op.output(0, DType::float32, plan.shape);
  return for_numbers(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [parts = plan.parts, rows = plan.shape[0]](Run& run) {
      float* y = run.out<float>(0);
      for (int64_t row = 0; row < rows; ++row) {
        for (size_t i = 0; i < parts.size(); ++i) {
          const int64_t kept = std::min(parts[i].features, parts[i].columns);
          y = std::copy_n(run.in<T>(i) + row * parts[i].features, kept, y);
          y = std::fill_n(y, parts[i].columns - kept, 0.0F);
        }
      }
    };
  });
}

constexpr OpRow kRows[] = {
    {"ai.onnx.ml:ArrayFeatureExtractor", {1}, array_feature_extractor, {shaped<extracted_shape>}},
    {"ai.onnx.ml:Binarizer", {1}, binarizer, kLikeInput},
    {"ai.onnx.ml:FeatureVectorizer", {1}, feature_vectorizer, {shaped<vectorized_shape>}},
    {"ai.onnx.ml:Imputer", {1}, imputer, kLikeInput},
    {"ai.onnx.ml:Normalizer", {1}, normalizer, kLikeInput},
    {"ai.onnx.ml:Scaler", {1}, scaler, kLikeInput},
};

}  // namespace

std::span<const OpRow> feature_ops() { return selected<kRows>(); }

}  // namespace onnxrun
