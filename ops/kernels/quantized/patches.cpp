#include "ops/kernels/quantized/patches.hpp"

#include <cstring>

namespace onnxrun {

namespace {

template <size_t kBytes>
void copy_both_ends(uint8_t* to, const uint8_t* from, size_t count) {
  std::memcpy(to, from, kBytes);
  std::memcpy(to + count - kBytes, from + count - kBytes, kBytes);
}

/// A line of a first layer's window is so short that calling memcpy would take longer than copying.
void copy_run(uint8_t* to, const uint8_t* from, size_t count) {
  if (count < 8 || count > 32) {
    std::memcpy(to, from, count);
  } else if (count < 16) {
    copy_both_ends<8>(to, from, count);
  } else {
    copy_both_ends<16>(to, from, count);
  }
}

}  // namespace

/// A position of the window. It divides only when it starts a line of results.
class Patches::Cursor {
 public:
  Cursor(const Patches& patches, size_t result)
      : patches_(patches), window_(patches.window_), last_(window_.rank() - 1), result_(result) {
    seek();
  }

  /// Of the first tap, which may lie in the padding.
  int64_t offset() const { return offset_; }
  bool all_inside() const { return line_inside_ && fits(last_); }
  bool inside(size_t tap) const {
    const int64_t* reach = &patches_.reaches_[tap * (last_ + 1)];
    for (size_t axis = line_inside_ ? last_ : 0; axis <= last_; ++axis) {
      const int64_t source = origin_[axis] + reach[axis];
      if (source < 0 || source >= window_.input[axis]) return false;
    }
    return true;
  }

  void advance() {
    ++result_;
    if (--left_in_line_ == 0) return seek();
    origin_[last_] += window_.strides[last_];
    offset_ += window_.strides[last_] * patches_.strides_[last_];
  }

 private:
  bool fits(size_t axis) const {
    return origin_[axis] >= 0 && origin_[axis] + window_.extent(axis) <= window_.input[axis];
  }

  void seek() {
    size_t rest = result_;
    left_in_line_ = window_.output[last_] - rest % window_.output[last_];
    offset_ = 0;
    line_inside_ = true;
    for (size_t axis = last_ + 1; axis-- > 0; rest /= window_.output[axis]) {
      origin_[axis] = window_.source(axis, rest % window_.output[axis]);
      offset_ += origin_[axis] * patches_.strides_[axis];
      line_inside_ = line_inside_ && (axis == last_ || fits(axis));
    }
    offset_ += rest * patches_.image_bytes_;
  }

  const Patches& patches_;
  const Window& window_;
  size_t last_;
  size_t result_;
  size_t left_in_line_ = 0;
  int64_t origin_[kMaxRank];
  int64_t offset_ = 0;
  bool line_inside_ = false;
};

Patches::Patches(const Window& window, size_t channels)
    : window_(window),
      channels_(channels),
      strides_(window.input),
      image_bytes_(window.input.elements() * channels),
      offsets_(channels == 0 ? 0 : window.kernel.elements()),
      reaches_(taps() * window.rank()) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    strides_[axis] = window.input.elements(axis + 1) * channels;
    const int64_t repeats = window.kernel.elements(axis + 1);
    for (size_t tap = 0; tap < taps(); ++tap) {
      const int64_t reach = tap / repeats % window.kernel[axis] * window.dilations[axis];
      reaches_[tap * window.rank() + axis] = reach;
      offsets_[tap] += reach * strides_[axis];
    }
  }
}

void Patches::locate(const uint8_t* images, const uint8_t* padding, size_t first, size_t count,
                     const uint8_t** pixels) const {
  const size_t taps = this->taps();
  const int64_t* offsets = offsets_.data();
  for (Cursor at(*this, first); count > 0; --count, at.advance(), pixels += taps) {
    const int64_t origin = at.offset();
    if (at.all_inside()) {
      for (size_t tap = 0; tap < taps; ++tap) pixels[tap] = images + (origin + offsets[tap]);
      continue;
    }
    for (size_t tap = 0; tap < taps; ++tap) {
      pixels[tap] = at.inside(tap) ? images + (origin + offsets[tap]) : padding;
    }
  }
}

void Patches::copy(const uint8_t* images, uint8_t padding, size_t length, size_t first,
                   size_t count, uint8_t* rows, size_t stride) const {
  const size_t taps = this->taps();
  const int64_t* offsets = offsets_.data();
  // The taps along the last axis may be neighbours in memory.
  const size_t run =
      length == channels_ && window_.dilations.back() == 1 ? window_.kernel.back() : 1;
  for (Cursor at(*this, first); count > 0; --count, at.advance(), rows += stride) {
    if (at.all_inside()) {
      const uint8_t* origin = images + at.offset();
      for (size_t tap = 0; tap < taps; tap += run) {
        copy_run(rows + tap * length, origin + offsets[tap], run * length);
      }
      continue;
    }
    for (size_t tap = 0; tap < taps; tap += run) {
      if (at.inside(tap) && at.inside(tap + run - 1)) {
        std::memcpy(rows + tap * length, images + (at.offset() + offsets[tap]), run * length);
        continue;
      }
      std::memset(rows + tap * length, padding, run * length);
      for (size_t part = tap; part < tap + run; ++part) {
        if (!at.inside(part)) continue;
        std::memcpy(rows + part * length, images + (at.offset() + offsets[part]), length);
      }
    }
  }
}

}  // namespace onnxrun
