#include "ops/families/contrib/staged_cache.hpp"

#include <cmath>
#include <cstring>

#include "ops/kernels/quantized/quantize.hpp"

namespace onnxrun {
namespace {

constexpr int kNibbleZero = 8;

}  // namespace

DType CacheFormat::type_of(const Attributes& attributes, std::string_view attribute, DType plain) {
  if (attributes.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 0) return plain;
  const int64_t bits = attributes.integer_or("kv_cache_bit_width", 8);
  require(bits == 4 || bits == 8, "kv_cache_bit_width must be 4 or 8, not {}", bits);
  return bits == 4 ? DType::uint8 : DType::int8;
}

CacheFormat::CacheFormat(const Prepare& op, std::string_view attribute, size_t scale_input,
                         const Heads& fresh)
    : dtype(type_of(op.attributes(), attribute, DType::float32)),
      depth(fresh.depth),
      row_elements(dtype == DType::uint8 ? ceil_div(depth, 2) : depth),
      scale_input(scale_input) {
  if (dtype == DType::float32) return;
  scale_stride = op.attributes().text(attribute) == "PER_CHANNEL" ? 1 : 0;
  const int64_t scales = scale_stride == 1 ? fresh.heads * depth : 1;
  require(op.has_input(scale_input) && op.size(scale_input) == scales, "this {} needs {} scales",
          attribute, scales);
}

void CacheFormat::encode(const Run& run, int64_t head, const float* x, std::byte* row) const {
  if (dtype == DType::float32) return static_cast<void>(std::memcpy(row, x, depth * sizeof(float)));
  const float* scales = run.in<float>(scale_input) + head * depth * scale_stride;
  const float limit = dtype == DType::int8 ? 128 : kNibbleZero;
  for (int64_t i = 0; i < depth; ++i) {
    const float steps = std::rint(x[i] / scales[i * scale_stride]);
    const auto quant = static_cast<int>(std::fmin(std::fmax(steps, -limit), limit - 1));
    if (dtype == DType::int8) {
      row[i] = static_cast<std::byte>(quant);
    } else {
      const auto nibble = static_cast<std::byte>(quant + kNibbleZero);
      row[i / 2] = i % 2 == 0 ? nibble : row[i / 2] | nibble << 4;
    }
  }
}

void CacheFormat::decode(const Run& run, int64_t head, const std::byte* rows, int64_t count,
                         float* x) const {
  const auto* quants = reinterpret_cast<const uint8_t*>(rows);
  if (dtype == DType::float32)
    return static_cast<void>(std::memcpy(x, rows, count * depth * sizeof(float)));
  const float* scales = run.in<float>(scale_input) + head * depth * scale_stride;
  const float common = scale_stride == 0 ? scales[0] : 1;
  if (dtype == DType::int8) dequantize(quants, x, count * depth, {common, 0, true});
  // A row of an odd depth ends in half a byte.
  const int64_t run_length = depth % 2 == 0 ? count * depth : depth;
  uint8_t nibbles[2048];
  for (int64_t done = 0, part = 0; dtype == DType::uint8 && done < count * depth; done += part) {
    part = std::min<int64_t>(sizeof nibbles, run_length - done % run_length);
    unpack_nibbles(quants, nibbles, ceil_div(part, 2));
    dequantize(nibbles, x + done, part, {common, kNibbleZero});
    quants += ceil_div(part, 2);
  }
  if (scale_stride == 1) scale_columns(x, count, depth, scales);
}

StagedCache::StagedCache(Prepare& op, size_t past_input, size_t present_output,
                         const CacheFormat& format, const Heads& fresh, int64_t past, int64_t total)
    : past_input_(past_input),
      present_output_(present_output),
      format_(format),
      past_(past),
      capacity_(std::max(past, total)) {
  if (op.attributes().integer("sliding_window_cache") != 0) {
    const int64_t window = op.attributes().integer("local_window_size");
    // A Session's state starts empty, and then gets just the window.
    capacity_ = past == 0 ? window : past;
    require(window > 0 && capacity_ >= window,
            "a sliding cache of {} tokens cannot hold a local_window_size of {}", past, window);
    eviction_ = capacity_ - window + 1;
  }
  staged_ = Heads::of({1, fresh.heads, past + fresh.positions, fresh.depth});
  op.output(present_output, format.dtype,
            {fresh.batch, fresh.heads, capacity_, format.row_elements});
}

int64_t StagedCache::evicted(int64_t tokens) const {
  return slides() && tokens > capacity_ ? round_up(tokens - capacity_, eviction_) : 0;
}

size_t StagedCache::room() const { return staged_.shape().elements() + staged_.depth; }

HeadArray StagedCache::advance(Run& run, int64_t b, const HeadArray& fresh, Growth growth,
                               float* room) const {
  const int64_t old_rows = growth.before - evicted(growth.before);
  require(old_rows <= past_, "seqlens_k needs {} past tokens, but the cache has {}", old_rows,
          past_);
  const int64_t rows = old_rows + growth.added;
  const int64_t dropped = evicted(growth.before + growth.added) - evicted(growth.before);
  const int64_t row_bytes = format_.row_elements * size_of(format_.dtype);
  const int64_t heads = staged_.heads;
  std::byte* present = run.out(present_output_);
  const bool readable = present && format_.dtype == DType::float32 && dropped == 0;
  auto* encoded = reinterpret_cast<std::byte*>(room + staged_.shape().elements());

  for (int64_t head = 0; row_bytes > 0 && head < heads; ++head) {
    const int64_t plane = b * heads + head;
    std::byte* kept = present ? present + plane * capacity_ * row_bytes : nullptr;
    const auto append = [&](const std::byte* from, int64_t first, int64_t count) {
      const int64_t skipped = std::clamp<int64_t>(dropped - first, 0, count);
      if (kept) kept = std::copy(from + skipped * row_bytes, from + count * row_bytes, kept);
      if (!readable)
        format_.decode(run, head, from, count, room + staged_.strides.at(0, head, first));
    };
    // So many rows stay in the first-level cache between the steps.
    constexpr int64_t kRowsAtOnce = 32;
    for (int64_t i = 0; i < old_rows; i += kRowsAtOnce) {
      append(run.in(past_input_) + (plane * past_ + i) * row_bytes, i,
             std::min(kRowsAtOnce, old_rows - i));
    }
    for (int64_t i = 0; i < growth.added; ++i) {
      format_.encode(run, head, fresh.elements + fresh.heads.strides.at(b, head, i), encoded);
      append(encoded, old_rows + i, 1);
    }
    if (kept) std::memset(kept, 0, (capacity_ - (rows - dropped)) * row_bytes);
  }
  if (!readable) return {staged_, room};
  const Heads all = Heads::of(run.output(present_output_).shape());
  return {all, run.out<float>(present_output_) + b * all.strides.batch};
}

}  // namespace onnxrun
