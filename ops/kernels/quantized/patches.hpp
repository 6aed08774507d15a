#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/kernels/window.hpp"

namespace onnxrun {

/// What a window sees of a batch of images of bytes, whose channels come last. Results are numbered
/// in row-major order through the whole batch.
class Patches {
 public:
  Patches(const Window& window, size_t channels);

  size_t taps() const { return offsets_.size(); }

  /// Writes the pixel that each tap reads, or `padding`, for results [first, first + count).
  void locate(const uint8_t* images, const uint8_t* padding, size_t first, size_t count,
              const uint8_t** pixels) const;
  /// Writes the first `length` channels of those pixels instead, as rows `stride` apart.
  void copy(const uint8_t* images, uint8_t padding, size_t length, size_t first, size_t count,
            uint8_t* rows, size_t stride) const;

 private:
  class Cursor;

  Window window_;
  size_t channels_;
  /// The bytes between neighbours on each spatial axis, and between images.
  Shape strides_;
  int64_t image_bytes_;
  /// For each tap, its distance from the first: in bytes, and on each axis.
  std::vector<int64_t> offsets_;
  std::vector<int64_t> reaches_;
};

}  // namespace onnxrun
