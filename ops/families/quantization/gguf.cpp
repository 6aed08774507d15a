// DequantizePacked: the block formats of GGUF files.

#include <bit>
#include <cmath>
#include <cstring>

#include "gguf_codebooks.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/program/conversion.hpp"

namespace onnxrun {
namespace {

/// The bytes of one block. Offsets are in bytes from its start.
struct Block {
  const uint8_t* bytes;

  int operator[](int offset) const { return bytes[offset]; }
  int signed_at(int offset) const { return static_cast<int8_t>(bytes[offset]); }
  /// The `index`-th field of `width` bits, at most 16, of the little-endian stream at `offset`.
  int field(int offset, int width, int index = 0) const {
    const int first = width * index;
    uint32_t word = 0;
    for (int byte = (first + width - 1) / 8; byte >= first / 8; --byte) {
      word = word << 8 | bytes[offset + byte];
    }
    return static_cast<int>(word >> first % 8 & ((1u << width) - 1));
  }
  /// The `index`-th field where each run of `run` bytes gives all its lowest fields first.
  int plane(int offset, int width, int run, int index) const {
    const int planes = 8 / width;
    const int byte = bytes[offset + index / (run * planes) * run + index % run];
    return byte >> (index / run % planes * width) & ((1 << width) - 1);
  }
  float half(int offset) const { return from_half(field(offset, 16)); }
  float single(int offset) const {
    float value = 0;
    std::memcpy(&value, bytes + offset, sizeof value);
    return value;
  }

  static float from_half(uint16_t bits) {
    float value = 0;
    convert(DType::float16, &bits, DType::float32, &value, 1);
    return value;
  }
};

/// Every format has one scale, at most, for each 8 neighbours. A decoder writes elements
/// [8 * octet, 8 * octet + 8) of its block.
constexpr int kOctet = 8;
using Decoder = void (*)(Block block, int octet, float* y);

/// Writes scale * level(i) for the octet's elements i.
void scaled(float scale, int octet, float* y, FunctionRef<float(int)> level) {
  for (int i = 0; i < kOctet; ++i) y[i] = scale * level(kOctet * octet + i);
}

void shift(float* y, float offset) {
  for (int i = 0; i < kOctet; ++i) y[i] += offset;
}

int five_bits(Block b, int offset, int i) {
  return b.plane(offset + 4, 4, 16, i) | b.field(offset, 1, i) << 4;
}

void q4_0(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return b.plane(2, 4, 16, i) - 8; });
}
void q4_1(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return b.plane(4, 4, 16, i); });
  shift(y, b.half(2));
}
void q5_0(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return five_bits(b, 2, i) - 16; });
}
void q5_1(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return five_bits(b, 4, i); });
  shift(y, b.half(2));
}
void q8_0(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return b.signed_at(2 + i); });
}
void q8_1(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return b.signed_at(4 + i); });
}
void q1_0(Block b, int o, float* y) {
  const float scale = b.half(0);
  for (int i = 0; i < kOctet; ++i) y[i] = b.field(2 + o, 1, i) != 0 ? scale : -scale;
}
void q2_0(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return b.field(2, 2, i) - 1; });
}

// In the K formats, groups of 16 or 32 have small scales and minima of their own.

void q2_k(Block b, int o, float* y) {
  const int group = o / 2;
  scaled(b.half(80) * b.field(group, 4, 0), o, y, [&](int i) { return b.plane(16, 2, 32, i); });
  shift(y, -(b.half(82) * b.field(group, 4, 1)));
}
void q3_k(Block b, int o, float* y) {
  const int scale = (b.plane(96, 4, 8, o / 2) | b.plane(104, 2, 4, o / 2) << 4) - 32;
  scaled(b.half(108) * scale, o, y,
         [&](int i) { return (b.plane(32, 2, 32, i) | b.plane(0, 1, 32, i) << 2) - 4; });
}
/// A group's 6-bit scale (`which` is 0) or minimum (1). The last four groups borrow the top bits
/// of the first four's bytes.
int six_bits(Block b, int group, int which) {
  const int byte = b[4 + 4 * which + group % 4];
  return group < 4 ? byte & 63 : b.field(8 + group, 4, which) | byte >> 6 << 4;
}
void with_minimum(Block b, int o, float* y, FunctionRef<float(int)> level) {
  scaled(b.half(0) * six_bits(b, o / 4, 0), o, y, level);
  shift(y, -(b.half(2) * six_bits(b, o / 4, 1)));
}
void q4_k(Block b, int o, float* y) {
  with_minimum(b, o, y, [&](int i) { return b.plane(16, 4, 32, i); });
}
void q5_k(Block b, int o, float* y) {
  with_minimum(b, o, y, [&](int i) { return b.plane(48, 4, 32, i) | b.plane(16, 1, 32, i) << 4; });
}
void q6_k(Block b, int o, float* y) {
  scaled(b.half(208) * b.signed_at(192 + o / 2), o, y,
         [&](int i) { return (b.plane(0, 4, 64, i) | b.plane(128, 2, 32, i) << 4) - 32; });
}
void q8_k(Block b, int o, float* y) {
  scaled(b.single(0), o, y, [&](int i) { return b.signed_at(4 + i); });
}

// Ternary weights.

void tq1_0(Block b, int o, float* y) {
  scaled(b.half(52), o, y, [&](int i) {
    // A byte is a fraction of 256 in base 3. Runs of 32, 16 and 4 bytes give a digit at a time.
    const int start = i < 160 ? 0 : i < 240 ? 32 : 48;
    const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
    const int position = i - 5 * start;
    auto fraction = static_cast<uint8_t>(b[start + position % run]);
    for (int digit = 0; digit < position / run; ++digit) fraction *= 3;
    return (fraction * 3 >> 8) - 1;
  });
}
void tq2_0(Block b, int o, float* y) {
  scaled(b.half(64), o, y, [&](int i) { return b.plane(0, 2, 32, i) - 1; });
}

// Nibbles that index 16 uneven levels.

constexpr int8_t kUnevenLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the value of a float4e2m1.
int doubled_float4(int code) {
  const int magnitude = code & 7;
  const int doubled = magnitude < 4 ? magnitude : (2 + magnitude % 2) << (magnitude / 2 - 1);
  return code < 8 ? doubled : -doubled;
}

void iq4_nl(Block b, int o, float* y) {
  scaled(b.half(0), o, y, [&](int i) { return kUnevenLevels[b.plane(2, 4, 16, i)]; });
}
void iq4_xs(Block b, int o, float* y) {
  const int scale = (b.field(4, 4, o / 4) | b.field(2, 2, o / 4) << 4) - 32;
  scaled(b.half(0) * scale, o, y, [&](int i) { return kUnevenLevels[b.plane(8, 4, 16, i)]; });
}
void mxfp4(Block b, int o, float* y) {
  scaled(std::ldexp(0.5f, b[0] - 127), o, y,
         [&](int i) { return doubled_float4(b.plane(1, 4, 16, i)); });
}
void nvfp4(Block b, int o, float* y) {
  // An unsigned float8e4m3fn whose NaN counts as zero.
  const int code = b[o / 2] == 127 ? 0 : b[o / 2] & 127;
  const int exponent = code >> 3;
  const float scale =
      std::ldexp((code & 7) + (exponent > 0 ? 8.0f : 0), std::max(exponent, 1) - 11);
  scaled(scale, o, y, [&](int i) { return doubled_float4(b.plane(4, 4, 8, i)); });
}

// The other IQ formats index codebooks of 8 or 4 levels a row, and store signs apart.

float level_of(const GgufCodebook& book, int row, int column) {
  const int bit = (row * book.row_length + column) * book.bits;
  // The low half of each byte is its second hexadecimal digit.
  const char digit = book.hexadecimal[(bit / 4) ^ 1];
  const int nibble = digit <= '9' ? digit - '0' : digit - 'a' + 10;
  return book.levels[nibble >> bit % 4 & ((1 << book.bits) - 1)];
}

/// The eighth sign makes the number of negative ones even.
int with_parity(int signs) {
  return signs | (std::popcount(static_cast<unsigned>(signs)) & 1) << 7;
}

void signed_rows(const GgufCodebook& book, std::array<int, 2> rows, int signs, float scale,
                 float* y) {
  scaled(scale, 0, y, [&](int i) {
    const float level = level_of(book, rows[i / book.row_length], i % book.row_length);
    return (signs >> i & 1) != 0 ? -level : level;
  });
}

void iq2_xxs(Block b, int o, float* y) {
  const int group = 2 + 8 * (o / 4);
  signed_rows(k_iq2xxs_grid, {b[group + o % 4]}, with_parity(b.field(group + 4, 7, o % 4)),
              b.half(0) * (0.5f + b.field(group + 4, 4, 7)) * 0.25f, y);
}
void iq2_xs(Block b, int o, float* y) {
  const int word = b.field(2, 16, o);
  signed_rows(k_iq2xs_grid, {word & 511}, with_parity(word >> 9),
              b.half(0) * (0.5f + b.field(66, 4, o / 2)) * 0.25f, y);
}
void iq2_s(Block b, int o, float* y) {
  signed_rows(k_iq2s_grid, {b[2 + o] | b.field(66, 2, o) << 8}, b[34 + o],
              b.half(0) * (0.5f + b.field(74, 4, o / 2)) * 0.25f, y);
}
void iq3_xxs(Block b, int o, float* y) {
  const int group = 66 + 4 * (o / 4);
  signed_rows(k_iq3xxs_grid, {b[2 + 2 * o], b[3 + 2 * o]}, with_parity(b.field(group, 7, o % 4)),
              b.half(0) * (0.5f + b.field(group, 4, 7)) * 0.5f, y);
}
void iq3_s(Block b, int o, float* y) {
  const auto row = [&](int index) { return b[2 + index] | b.field(66, 1, index) << 8; };
  signed_rows(k_iq3s_grid, {row(2 * o), row(2 * o + 1)}, b[74 + o],
              b.half(0) * (1 + 2 * b.field(106, 4, o / 4)), y);
}

void nudged_row(int row, bool down, float scale, float* y) {
  scaled(scale, 0, y,
         [&](int i) { return level_of(k_iq1s_grid, row, i) + (down ? -0.125f : 0.125f); });
}
void iq1_s(Block b, int o, float* y) {
  const int group = 34 + 2 * (o / 4);
  nudged_row(b[2 + o] | b.field(group, 3, o % 4) << 8, b.field(group, 1, 15) != 0,
             b.half(0) * (1 + 2 * b.field(group, 3, 4)), y);
}
void iq1_m(Block b, int o, float* y) {
  // The block's scale is spread over the top nibbles of the four words of small scales.
  int scale = 0;
  for (int word = 0; word < 4; ++word) scale |= b.field(48 + 2 * word, 4, 3) << 4 * word;
  const int high = b.field(32, 4, o);
  nudged_row(b[o] | (high & 7) << 8, high >= 8,
             Block::from_half(scale) * (1 + 2 * b.field(48 + 2 * (o / 8), 3, o / 2 % 4)), y);
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Decoder decode;
  bool needs_codebook = false;
};

constexpr int kLargestBlock = 256;
// clang-format off
constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, q1_0},      {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q4_0", 32, 18, q4_0},       {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},       {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},       {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},      {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},     {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},     {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:tq1_0", 256, 54, tq1_0},    {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:iq4_nl", 32, 18, iq4_nl},   {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:mxfp4", 32, 17, mxfp4},     {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:iq1_s", 256, 50, iq1_s, true},     {"gguf:iq1_m", 256, 56, iq1_m, true},
    {"gguf:iq2_xxs", 256, 66, iq2_xxs, true}, {"gguf:iq2_xs", 256, 74, iq2_xs, true},
    {"gguf:iq2_s", 256, 82, iq2_s, true},     {"gguf:iq3_xxs", 256, 98, iq3_xxs, true},
    {"gguf:iq3_s", 256, 110, iq3_s, true},
};
// clang-format on

Shape unpacked_shape(const Infer& op) { return Shape(op.attributes().integers("shape")); }

Kernel dequantize_packed(Prepare& op) {
  const std::string& name = op.attributes().text("format");
  const Format* format = std::ranges::find(kFormats, name, &Format::name);
  require(format != std::end(kFormats), "format \"{}\" is unknown", name);
  require(!format->needs_codebook || !k_iq1s_grid.hexadecimal.empty(),
          "format \"{}\" needs a codebook, which was not found when this library was built", name);
  const DType dtype = op.attributes().element_type("output_dtype");
  require(is_float(dtype) && bits_of(dtype) >= 16, "cannot dequantise to {}", dtype);
  const Shape shape = unpacked_shape(op);
  require(!shape.empty() && shape.back() % format->elements == 0,
          "shape {} must end in a multiple of {}", shape, format->elements);
  const int64_t blocks = shape.elements() / format->elements;
  require(
      op.rank(0) == 1 && op.size(0) % format->bytes == 0 && op.size(0) / format->bytes == blocks,
      "shape {} takes {} blocks of {} bytes, but the input has shape {}", shape, blocks,
      format->bytes, op.shape(0));
  op.output(0, dtype, shape);
  return [=](Run& run) {
    run.pool().for_ranges(blocks, 4.0 * format->elements, [&](size_t first, size_t last, size_t) {
      float values[kLargestBlock];
      for (size_t index = first; index < last; ++index) {
        const Block block{run.in<uint8_t>(0) + index * format->bytes};
        for (int octet = 0; octet < format->elements / kOctet; ++octet) {
          format->decode(block, octet, values + kOctet * octet);
        }
        cast_elements(DType::float32, values, dtype,
                      run.out(0) + index * format->elements * size_of(dtype), format->elements);
      }
    });
  };
}

constexpr OpRow kRows[] = {
    {"DequantizePacked", {29}, dequantize_packed, {shaped<unpacked_shape>}},
};

}  // namespace

std::span<const OpRow> gguf_ops() { return selected<kRows>(); }

}  // namespace onnxrun
