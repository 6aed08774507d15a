#include "ops/common/window.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {
namespace {

enum class AutoPad : uint8_t { none, same_upper, same_lower, valid };

// With these bounds no product or sum of a window's numbers overflows.
constexpr int64_t kMaxSetting = int64_t{1} << 30;
constexpr int64_t kMaxLength = int64_t{1} << 60;

AutoPad auto_pad_of(const Attributes& attributes) {
  if (!attributes.has("auto_pad") || attributes.text("auto_pad").empty()) return AutoPad::none;
  return static_cast<AutoPad>(
      attributes.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

void check_range(std::string_view name, std::span<const int64_t> values, int64_t least) {
  for (const int64_t value : values) {
    require(value >= least && value <= kMaxSetting, "{} must be between {} and {}, not {}", name,
            least, kMaxSetting, values);
  }
}

// The `part`-th of `parts` runs of `rank` values in an attribute whose default is also its minimum.
Shape setting(const Attributes& attributes, std::string_view name, size_t rank, int64_t least,
              size_t part = 0, size_t parts = 1) {
  const std::span<const int64_t> values = attributes.integers(name);
  if (values.empty()) return Shape::filled(rank, least);
  require(values.size() == rank * parts, "{} has {} values where {} spatial axes need {}", name,
          values.size(), rank, rank * parts);
  check_range(name, values, least);
  return Shape(values.subspan(part * rank, rank));
}

void split_padding(Window& window, size_t axis, int64_t total, AutoPad mode) {
  const int64_t half = total >> 1;
  window.pads_begin[axis] = mode == AutoPad::same_upper ? half : total - half;
  window.pads_end[axis] = total - window.pads_begin[axis];
}

bool is_same(AutoPad mode) { return mode == AutoPad::same_upper || mode == AutoPad::same_lower; }

// How (padded input - extent) / stride is rounded. ONNX's shape inference truncates it, so a
// pooling window that is less than a stride larger than its input still has one position.
enum class Count : uint8_t { floor, truncate, ceil };

Window slide(Window window, AutoPad mode, Count count) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t input = window.input[axis];
    const int64_t stride = window.strides[axis];
    int64_t& output = window.output[axis];
    if (!is_known(input)) {
      const int64_t padding = window.pads_begin[axis] + window.pads_end[axis];
      const bool keeps =
          is_same(mode) || (count != Count::ceil && padding + 1 == window.extent(axis));
      output = stride == 1 && keeps ? input : kUnknown;
      continue;
    }
    if (is_same(mode)) {
      output = ceil_div(input, stride);
      const int64_t needed = (output - 1) * stride + window.extent(axis) - input;
      split_padding(window, axis, std::max<int64_t>(needed, 0), mode);
      continue;
    }
    const int64_t padded = input + window.pads_begin[axis] + window.pads_end[axis];
    const int64_t slack = padded - window.extent(axis);
    const bool rounds_up = count == Count::ceil || (count == Count::truncate && slack < 0);
    const int64_t room = slack + stride + (rounds_up ? stride - 1 : 0);
    require(room >= 0, "the window spans {} on spatial axis {}, where the padded input has only {}",
            window.extent(axis), axis, padded);
    output = room / stride;
    // Rounding up never adds a window that starts beyond the input.
    if (rounds_up && output > 0 && window.source(axis, output - 1) >= input) --output;
  }
  return window;
}

}  // namespace

Window unsized_window(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  const size_t rank = input.size();
  require(rank > 0, "the input needs a batch, a channel and at least one spatial axis");
  require(kernel.size() == rank, "the kernel {} does not fit an input with {} spatial axes", kernel,
          rank);
  const std::span<const int64_t> declared = attributes.integers("kernel_shape");
  require(declared.empty() || std::ranges::equal(declared, kernel),
          "kernel_shape is {} but the weights have {}", declared, kernel);
  check_range("the kernel's shape", kernel, 1);
  require(std::ranges::max(input) <= kMaxLength, "the image {} is too large", input);
  const bool padded = auto_pad_of(attributes) == AutoPad::none;
  return {
      .input = input,
      .output = input,
      .kernel = kernel,
      .strides = setting(attributes, "strides", rank, 1),
      .dilations = setting(attributes, "dilations", rank, 1),
      .pads_begin = padded ? setting(attributes, "pads", rank, 0, 0, 2) : Shape::filled(rank, 0),
      .pads_end = padded ? setting(attributes, "pads", rank, 0, 1, 2) : Shape::filled(rank, 0),
  };
}

Window sliding_window(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  return slide(unsized_window(attributes, input, kernel), auto_pad_of(attributes), Count::floor);
}

Window pooling_window(const Attributes& attributes, const Shape& input) {
  const Shape kernel(attributes.integers("kernel_shape"));
  const Count count = attributes.integer_or("ceil_mode", 0) != 0 ? Count::ceil : Count::truncate;
  return slide(unsized_window(attributes, input, kernel), auto_pad_of(attributes), count);
}

Window transposed_window(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  Window window = unsized_window(attributes, input, kernel);
  const size_t rank = window.rank();
  const AutoPad mode = auto_pad_of(attributes);
  const Shape extra = setting(attributes, "output_padding", rank, 0);
  std::span<const int64_t> wanted = attributes.integers("output_shape");
  // Some exporters include the batch and the channels.
  if (wanted.size() == rank + 2) wanted = wanted.subspan(2);
  require(wanted.empty() || wanted.size() == rank, "output_shape {} does not have {} spatial axes",
          wanted, rank);
  check_range("output_shape", wanted, 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    if (!is_known(input[axis])) {
      window.input[axis] = wanted.empty() ? kUnknown : wanted[axis];
      continue;
    }
    require(input[axis] <= kMaxLength / stride, "the image {} is too large", input);
    const int64_t full = (input[axis] - 1) * stride + extra[axis] + window.extent(axis);
    int64_t& result = window.input[axis];
    if (!wanted.empty()) {
      result = wanted[axis];
      split_padding(window, axis, std::max<int64_t>(full - result, 0), mode);
      window.pads_end[axis] = full - result - window.pads_begin[axis];
    } else if (is_same(mode)) {
      result = input[axis] * stride;
      split_padding(window, axis, full - result, mode);
    } else {
      result = full - window.pads_begin[axis] - window.pads_end[axis];
      require(result >= 0, "the pads on spatial axis {} exceed its length of {}", axis, full);
    }
  }
  return window;
}

}  // namespace onnxrun
