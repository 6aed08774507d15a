// The windows and the mel filter bank, which are nearly always computed once, from constants.

#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

void set_output(Run& run, const Tensor& values) {
  const DType dtype = run.attributes().element_type("output_datatype");
  run.set(0, dtype == values.dtype() ? values : values.cast(dtype));
}

/// a - b cos(t) + c cos(2t), over one period.
void cosine_window(Run& run, double a, double b, double c) {
  const int64_t size = to_integer(run.input(0));
  require(size >= 0, "a window cannot have size {}", size);
  const int64_t period = run.attributes().integer("periodic") != 0 ? size : size - 1;
  Tensor window(DType::float64, {size});
  const std::span<double> y = window.data<double>();
  for (int64_t i = 0; i < size && 2 * i <= period; ++i) {
    // A symmetric window of one sample is its own peak, as in NumPy.
    const double cosine = period == 0 ? -1 : std::cos(2 * std::numbers::pi * i / period);
    // In this order the peak is exactly 1, which matters to an integer type.
    y[i] = a + c * (2 * cosine * cosine - 1) - b * cosine;
    if (period - i < size) y[period - i] = y[i];
  }
  set_output(run, window);
}

void hann_window(Run& run) { cosine_window(run, 0.5, 0.5, 0); }
void blackman_window(Run& run) { cosine_window(run, 0.42, 0.5, 0.08); }
void hamming_window(Run& run) {
  const Attributes& attributes = run.attributes();
  if (run.version() == 17) return cosine_window(run, 25.0 / 46, 21.0 / 46, 0);
  cosine_window(run, attributes.real("alpha"), attributes.real("beta"), 0);
}

int64_t bins_of(int64_t length) { return length / 2 + 1; }

// The spec gives only the scale. The official case decides the rest: the range is cut into as many
// steps as there are corners, and each corner falls on a whole bin.
void mel_weight_matrix(Run& run) {
  const int64_t bands = to_integer(run.input(0));
  const int64_t length = to_integer(run.input(1));
  const int64_t rate = to_integer(run.input(2));
  require(bands >= 0 && length >= 0 && rate > 0,
          "cannot make {} bands for a transform of {} at a rate of {}", bands, length, rate);
  const double low_hertz = to_real(run.input(3));
  const double high_hertz = to_real(run.input(4));
  const int64_t bins = bins_of(length);
  const auto bin_of = [&](double hertz) { return std::floor((length + 1.0) * hertz / rate); };
  require(low_hertz >= 0 && low_hertz <= high_hertz && bin_of(high_hertz) <= bins,
          "{} to {} Hz is no range for a sample rate of {}", low_hertz, high_hertz, rate);

  // The mel scale is this logarithm times a constant, which cancels.
  const double low = std::log1p(low_hertz / 700);
  const double step = (std::log1p(high_hertz / 700) - low) / (bands + 2.0);
  const auto corner = [&](int64_t i) {
    const double hertz = i == 0 ? low_hertz : 700 * std::expm1(low + i * step);
    return std::min(static_cast<int64_t>(bin_of(hertz)), bins - 1);
  };
  const bool single = run.attributes().element_type("output_datatype") == DType::float32;
  Tensor matrix = single ? run.allocate(0, DType::float32, {bins, bands})
                         : Tensor(DType::float64, {bins, bands});
  std::memset(matrix.bytes(), 0, matrix.byte_size());
  dispatch<float, double>(matrix.dtype(), [&]<class T>(T) {
    T* y = matrix.data<T>().data();
    int64_t peak = corner(0);
    int64_t right = corner(1);
    for (int64_t band = 0; band < bands; ++band, ++y) {
      const int64_t left = std::exchange(peak, std::exchange(right, corner(band + 2)));
      y[peak * bands] = 1;
      for (int64_t i = left; i < peak; ++i) y[i * bands] = 1.0 * (i - left) / (peak - left);
      for (int64_t i = peak; i < right; ++i) y[i * bands] = 1.0 * (right - i) / (right - peak);
    }
  });
  if (!single) set_output(run, matrix);
}

void infer_window(const Infer& op) { op.output(0, {integer_in(op, 0)}); }

void infer_mel_weights(const Infer& op) {
  op.output(0, {computed(bins_of, integer_in(op, 1)), integer_in(op, 0)});
}

constexpr OpRow kRows[] = {
    {"BlackmanWindow", {17}, blackman_window, {infer_window}},
    {"HammingWindow", {17, 29}, hamming_window, {infer_window}},
    {"HannWindow", {17}, hann_window, {infer_window}},
    {"MelWeightMatrix", {17}, mel_weight_matrix, {infer_mel_weights}},
};

}  // namespace

std::span<const OpRow> window_function_ops() { return selected<kRows>(); }

}  // namespace onnxrun
