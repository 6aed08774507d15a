#include "ops/kernels/fft.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace onnxrun {
namespace {

/// Beyond this, a direct butterfly costs more than Bluestein's three longer transforms.
constexpr size_t kLargestRadix = 31;

/// exp(-2 pi i k / n), exact on the axes so that no rounding error stands where a zero should.
template <class T>
Complex<T> root_of_unity(size_t k, size_t n) {
  const double angle = std::numbers::pi / 2 * (4 * k % n) / n;
  Complex<T> root{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (size_t quarter = 0; quarter < 4 * k / n; ++quarter) root = root.times_minus_i();
  return root;
}

/// Empty if there is a large factor.
std::vector<size_t> radices_of(size_t n) {
  std::vector<size_t> radices;
  for (; n % 4 == 0; n /= 4) radices.push_back(4);
  for (size_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  return n == 1 ? radices : std::vector<size_t>();
}

/// One stage: `stride` interleaved transforms of radix * count elements each become `radix` times
/// as many of `count`. kRadix is 0 for an odd radix that is not known when compiling.
template <size_t kRadix, class T>
void stage(size_t any_radix, size_t count, size_t stride, const Complex<T>* __restrict roots,
           const Complex<T>* __restrict x, Complex<T>* __restrict y) {
  const size_t radix = kRadix > 0 ? kRadix : any_radix;
  const size_t gap = count * stride;
  for (size_t p = 0; p < count; ++p, y += (radix - 1) * stride) {
    const size_t turn = p * stride;
    for (const Complex<T>* end = x + stride; x != end; ++x, ++y) {
      if constexpr (kRadix == 2) {
        y[0] = x[0] + x[gap];
        y[stride] = (x[0] - x[gap]) * roots[turn];
      } else if constexpr (kRadix == 4) {
        const Complex<T> even_sum = x[0] + x[2 * gap];
        const Complex<T> even_difference = x[0] - x[2 * gap];
        const Complex<T> odd_sum = x[gap] + x[3 * gap];
        const Complex<T> odd_difference = (x[gap] - x[3 * gap]).times_minus_i();
        y[0] = even_sum + odd_sum;
        y[stride] = (even_difference + odd_difference) * roots[turn];
        y[2 * stride] = (even_sum - odd_sum) * roots[2 * turn];
        y[3 * stride] = (even_difference - odd_difference) * roots[3 * turn];
      } else {
        // Bins k and radix - k share their cosine and sine sums.
        Complex<T> total = x[0];
#pragma GCC unroll 2
        for (size_t k = 1; 2 * k < radix; ++k) {
          Complex<T> cosines = x[0];
          Complex<T> sines;
#pragma GCC unroll 2
          for (size_t j = 1; 2 * j < radix; ++j) {
            const Complex<T> root = roots[j * k % radix * gap];
            cosines = cosines + (x[j * gap] + x[(radix - j) * gap]) * root.re;
            sines = sines - (x[j * gap] - x[(radix - j) * gap]) * root.im;
          }
          total = total + x[k * gap] + x[(radix - k) * gap];
          y[k * stride] = (cosines + sines.times_minus_i()) * roots[k * turn];
          y[(radix - k) * stride] = (cosines - sines.times_minus_i()) * roots[(radix - k) * turn];
        }
        y[0] = total;
      }
    }
  }
}

}  // namespace

template <class T>
Fft<T>::Fft(size_t length) : length_(length), radices_(radices_of(length)) {
  const bool direct = length == 1 || !radices_.empty();
  const size_t n = direct ? length : std::bit_ceil(2 * length - 1);
  roots_.resize(n);
  for (size_t k = 0; k < n; ++k) roots_[k] = root_of_unity<T>(k, n);
  if (direct) return;

  radices_ = radices_of(n);
  chirp_.resize(length);
  std::vector<Complex<T>> filter(2 * n);
  for (size_t k = 0; k < length; ++k) {
    chirp_[k] = root_of_unity<T>(k * k % (2 * length), 2 * length);
    filter[k] = filter[(n - k) % n] = chirp_[k].conjugate() * (1.0 / n);
  }
  const Complex<T>* spectrum = stockham(filter.data(), filter.data() + n);
  filter_.assign(spectrum, spectrum + n);
}

template <class T>
Complex<T>* Fft<T>::stockham(Complex<T>* x, Complex<T>* y) const {
  size_t count = roots_.size();
  size_t stride = 1;
  for (const size_t radix : radices_) {
    count /= radix;
    const auto run = radix == 4   ? stage<4, T>
                     : radix == 2 ? stage<2, T>
                     : radix == 3 ? stage<3, T>
                     : radix == 5 ? stage<5, T>
                                  : stage<0, T>;
    run(radix, count, stride, roots_.data(), x, y);
    stride *= radix;
    std::swap(x, y);
  }
  return x;
}

template <class T>
Complex<T>* Fft<T>::forward(Complex<T>* room) const {
  const size_t n = roots_.size();
  if (chirp_.empty()) return stockham(room, room + n);
  for (size_t k = 0; k < length_; ++k) room[k] = room[k] * chirp_[k];
  std::fill(room + length_, room + n, Complex<T>{});
  // The inverse transform is the forward one between conjugations.
  const Complex<T>* spectrum = stockham(room, room + n);
  for (size_t k = 0; k < n; ++k) room[k] = (spectrum[k] * filter_[k]).conjugate();
  Complex<T>* result = stockham(room, room + n);
  for (size_t k = 0; k < length_; ++k) result[k] = result[k].conjugate() * chirp_[k];
  return result;
}

template class Fft<float>;
template class Fft<double>;

template <class T>
RealFft<T>::RealFft(size_t length) : half_(length / 2), roots_(length / 2 + 1) {
  for (size_t k = 0; k < roots_.size(); ++k) roots_[k] = root_of_unity<T>(k, length);
}

template <class T>
Complex<T>* RealFft<T>::forward(Complex<T>* room) const {
  const size_t half = roots_.size() - 1;
  const Complex<T>* z = half_.forward(room);
  Complex<T>* bins = room + half_.room();
  for (size_t k = 0; 2 * k <= half; ++k) {
    const Complex<T> mirrored = z[k == 0 ? 0 : half - k].conjugate();
    const Complex<T> evens = (z[k] + mirrored) * 0.5;
    const Complex<T> odds = (z[k] - mirrored).times_minus_i() * roots_[k] * 0.5;
    bins[k] = evens + odds;
    bins[half - k] = (evens - odds).conjugate();
  }
  return bins;
}

template class RealFft<float>;
template class RealFft<double>;

}  // namespace onnxrun
