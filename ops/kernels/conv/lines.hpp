#pragma once

// A channels-last batch of images seen as lines: runs of pixels along the last spatial axis, which
// is the inner one. Lines are numbered row-major over the batch and the outer axes.

#include <cstddef>
#include <cstdint>

#include "ops/kernels/window.hpp"
#include "runtime/base/function_ref.hpp"

namespace onnxrun {

/// The same window without the axes along which nothing happens. At least one axis stays.
Window squeezed(Window window);

/// Whether each output pixel reads just the input pixel in its own place.
bool is_pointwise(const Window& window);

/// An input line, and the tap that reads it, numbered row-major over the kernel's outer axes.
struct SourceLine {
  int64_t tap;
  int64_t line;
};

/// The most lines that source_lines() lists.
size_t max_source_lines(const Window& window);
/// Lists the input lines that an output line reads, in order, leaving out those in the padding.
/// Returns how many there are.
size_t source_lines(const Window& window, int64_t line, SourceLine* lines);

inline constexpr int64_t kPadding = -1;
/// Calls visit(tap, input pixel or kPadding) for each tap of an output pixel's window.
void for_each_tap(const Window& window, int64_t pixel, FunctionRef<void(size_t, int64_t)> visit);

/// The taps that a mean divides by: along one axis, and along all outer axes of an output line.
/// Those beyond the pads never count.
int64_t counted_taps(const Window& window, size_t axis, int64_t position, bool count_pads);
double counted_outer_taps(const Window& window, int64_t line, bool count_pads);

}  // namespace onnxrun
