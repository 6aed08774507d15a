#pragma once

#include <cstddef>
#include <vector>

namespace onnxrun {

/// Unlike std::complex, it multiplies without a check for infinities.
template <class T>
struct Complex {
  T re = 0;
  T im = 0;

  Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  Complex operator*(T b) const { return {re * b, im * b}; }
  Complex conjugate() const { return {re, -im}; }
  Complex times_minus_i() const { return {im, -re}; }
};

/// The forward discrete Fourier transform of any positive length, in O(n log n): Stockham's
/// algorithm for lengths with small factors, and Bluestein's convolution for the rest.
template <class T>
class Fft {
 public:
  explicit Fft(size_t length);

  /// The elements that forward() needs.
  size_t room() const { return 2 * roots_.size(); }
  /// Transforms the elements at the start of `room`, and returns where in it the result lies.
  Complex<T>* forward(Complex<T>* room) const;

 private:
  Complex<T>* stockham(Complex<T>* x, Complex<T>* y) const;

  size_t length_;
  /// The roots of unity of the length that stockham() transforms, and that length's factors.
  std::vector<Complex<T>> roots_;
  std::vector<size_t> radices_;
  /// For Bluestein's algorithm: the chirp, and the spectrum of what it is convolved with.
  std::vector<Complex<T>> chirp_;
  std::vector<Complex<T>> filter_;
};

extern template class Fft<float>;
extern template class Fft<double>;

/// The transform of an even number of reals, through a complex one of half the length.
template <class T>
class RealFft {
 public:
  explicit RealFft(size_t length);

  size_t room() const { return half_.room() + roots_.size(); }
  /// `room` starts with the reals, two to an element. Returns the first length / 2 + 1 bins.
  Complex<T>* forward(Complex<T>* room) const;

 private:
  Fft<T> half_;
  std::vector<Complex<T>> roots_;
};

extern template class RealFft<float>;
extern template class RealFft<double>;

}  // namespace onnxrun
