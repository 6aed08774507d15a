#include "media/resample.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace onnxrun::cli {
namespace {

double triangle(double x) { return std::max(1 - x, 0.0); }

// Keys's, with a = -0.5.
double cubic(double x) {
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// The weights of the source pixels from `first` on, in one pixel of the result.
struct Taps {
  float apply(const float* levels, size_t stride, float greatest) const {
    double sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sum += weights[i] * levels[(first + i) * stride];
    return std::clamp(static_cast<float>(std::floor(sum + 0.5)), 0.0F, greatest);
  }

  int64_t first;
  std::vector<double> weights = {};
};

std::vector<Taps> taps_along(Stretch axis, bool bicubic) {
  const double step = static_cast<double>(axis.source) / static_cast<double>(axis.resized);
  const double width = std::max(step, 1.0);
  const double reach = width * (bicubic ? 2 : 1);
  std::vector<Taps> all;
  for (int64_t pixel = axis.first; pixel < axis.first + axis.count; ++pixel) {
    const double centre = (static_cast<double>(pixel) + 0.5) * step;
    Taps& taps = all.emplace_back(Taps{std::max<int64_t>(std::llround(centre - reach), 0)});
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), axis.source);
    for (int64_t i = taps.first; i < end; ++i) {
      const double distance = std::abs(static_cast<double>(i) + 0.5 - centre) / width;
      taps.weights.push_back(bicubic ? cubic(distance) : triangle(distance));
    }
    const double sum = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (double& weight : taps.weights) weight /= sum;
  }
  return all;
}

constexpr int kZeroCrossings = 32;
constexpr int kStepsPerCrossing = 512;

// One side of a sinc under a Blackman window, and a zero to interpolate towards.
std::vector<double> windowed_sinc() {
  std::vector<double> table(kZeroCrossings * kStepsPerCrossing + 2);
  table[0] = 1;
  for (size_t i = 1; i + 1 < table.size(); ++i) {
    const double x = std::numbers::pi * static_cast<double>(i) / kStepsPerCrossing;
    const double phase = x / kZeroCrossings;
    table[i] = std::sin(x) / x * (0.42 + 0.5 * std::cos(phase) + 0.08 * std::cos(2 * phase));
  }
  return table;
}

}  // namespace

std::vector<float> resize(const RowReader& read, Stretch rows, Stretch columns, bool bicubic,
                          float greatest) {
  const std::vector<Taps> across = taps_along(columns, bicubic);
  std::vector<Taps> down = taps_along(rows, bicubic);
  // Only the rows that the wanted part needs.
  const int64_t top = down.front().first;
  const int64_t bottom = down.back().first + std::ssize(down.back().weights);
  std::vector<float> source(columns.source);
  std::vector<float> narrowed;
  for (int64_t row = top; row < bottom; ++row) {
    read(row, source);
    for (const Taps& taps : across) narrowed.push_back(taps.apply(source.data(), 1, greatest));
  }
  std::vector<float> result;
  for (Taps& taps : down) {
    taps.first -= top;
    for (int64_t column = 0; column < columns.count; ++column) {
      result.push_back(taps.apply(&narrowed[column], columns.count, greatest));
    }
  }
  return result;
}

std::vector<float> resample(std::span<const float> samples, int64_t from, int64_t to) {
  const std::vector<double> sinc = windowed_sinc();
  const double step = static_cast<double>(from) / static_cast<double>(to);
  // The window's slope takes 5.5 / 64 of the band on each side of the cut-off.
  const double cut_off = 0.92 * std::min(1 / step, 1.0);
  const double reach = kZeroCrossings / cut_off;
  std::vector<float> result((std::ssize(samples) * to + from - 1) / from);
  for (size_t i = 0; i < result.size(); ++i) {
    const double centre = static_cast<double>(i) * step;
    const auto first = static_cast<int64_t>(std::max(std::ceil(centre - reach), 0.0));
    const auto end =
        std::min<int64_t>(static_cast<int64_t>(centre + reach) + 1, std::ssize(samples));
    double sum = 0;
    for (int64_t j = first; j < end; ++j) {
      const double at = std::abs(static_cast<double>(j) - centre) * cut_off * kStepsPerCrossing;
      const auto index = static_cast<size_t>(at);
      sum += samples[j] * (sinc[index] + (sinc[index + 1] - sinc[index]) * (at - index));
    }
    result[i] = static_cast<float>(sum * cut_off);
  }
  return result;
}

}  // namespace onnxrun::cli
