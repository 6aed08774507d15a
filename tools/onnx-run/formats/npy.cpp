#include "formats/npy.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <vector>

#include "formats/files.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr size_t kCodePointBytes = 4;

struct NumpyType {
  std::string_view code;
  DType dtype;
};
constexpr NumpyType kNumpyTypes[] = {
    {"b1", DType::boolean},   {"i1", DType::int8},        {"i2", DType::int16},
    {"i4", DType::int32},     {"i8", DType::int64},       {"u1", DType::uint8},
    {"u2", DType::uint16},    {"u4", DType::uint32},      {"u8", DType::uint64},
    {"f2", DType::float16},   {"f4", DType::float32},     {"f8", DType::float64},
    {"c8", DType::complex64}, {"c16", DType::complex128},
};

std::string_view code_of(DType dtype) {
  const auto* type = std::ranges::find(kNumpyTypes, dtype, &NumpyType::dtype);
  return type == std::end(kNumpyTypes) ? "" : type->code;
}

struct Header {
  /// For example "f4".
  std::string_view code;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  size_t size = 0;
};

// The text from the value of `key` on, in a Python dict literal.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t start = dict.find_first_not_of(' ', dict.find(':', dict.find(key)) + 1);
  if (dict.find(key) == dict.npos || start == dict.npos) refuse("its header has no {}", key);
  return dict.substr(start);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos) refuse("its shape is malformed");
  Shape shape;
  // Python 2 wrote an L after each size.
  for (size_t at = 1; text[at = text.find_first_not_of(" ,L", at)] != ')';) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), size);
    if (error != std::errc() || size < 0) refuse("its shape is malformed");
    shape.push_back(size);
    at = end - text.data();
  }
  return shape;
}

Header parse_header(std::string_view file) {
  constexpr size_t kLengthOffset = 8;
  if (!file.starts_with(kMagic) || file.size() < kLengthOffset + 4) refuse("not a .npy file");
  const int version = file[kMagic.size()];
  if (version < 1 || version > 3) refuse("version {} of the .npy format is unknown", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthOffset, length_bytes);
  Header header;
  header.size = kLengthOffset + length_bytes + length;
  if (header.size > file.size()) refuse("the file ends within its header");

  const std::string_view dict = file.substr(kLengthOffset + length_bytes, length);
  const std::string_view descr = value_of(dict, "descr");
  if (descr[0] != '\'' && descr[0] != '"') refuse("it holds records, not a plain array");
  header.code = descr.substr(1, descr.find(descr[0], 1) - 1);
  header.big_endian = header.code.starts_with('>');
  if (header.code.find_first_of("<>|=") == 0) header.code.remove_prefix(1);
  header.fortran_order = value_of(dict, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dict, "shape"));
  return header;
}

// How the file stores one element.
struct Encoding {
  DType dtype;
  size_t bytes;
  /// The unit that has a byte order.
  size_t word;
};

Encoding encoding_of(std::string_view code, DType expected) {
  if (const auto* type = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
      type != std::end(kNumpyTypes)) {
    const size_t bytes = size_of(type->dtype);
    return {type->dtype, bytes, code.starts_with('c') ? bytes / 2 : bytes};
  }
  if (code.starts_with('O')) refuse("it holds pickled objects; save text with astype(str)");
  uint32_t count = 0;
  if (!code.empty()) std::from_chars(code.data() + 1, code.data() + code.size(), count);
  if (count > 0 && code[0] == 'S') return {DType::string, count, 1};
  if (count > 0 && code[0] == 'U') return {DType::string, count * kCodePointBytes, kCodePointBytes};
  const bool opaque = code.starts_with('V') || code == "f1";
  const bool lacking = code_of(expected).empty() && (is_float(expected) || is_integer(expected));
  if (opaque && lacking && count == size_of(expected)) return {expected, count, count};
  refuse("its element type, {}, is not one that the model takes", code);
}

void copy_from_fortran_order(const std::byte* source, const Shape& shape, size_t width,
                             std::span<std::byte> target) {
  Shape index = Shape::filled(shape.size(), 0);
  Shape strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) strides.push_back(shape.elements(0, axis));
  for (size_t to = 0, from = 0; to < target.size(); to += width) {
    std::memcpy(&target[to], source + from * width, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

// The elements' bytes: aligned, in row-major order and little-endian.
Tensor native_bytes(const Tensor& file, const Header& header, const Encoding& encoding) {
  const std::byte* source = file.bytes() + header.size;
  const Shape length{static_cast<int64_t>(file.size() - header.size)};
  const bool aligned = reinterpret_cast<uintptr_t>(source) % encoding.word == 0;
  if (length[0] == 0 || (aligned && !header.big_endian && !header.fortran_order)) {
    return Tensor::view(DType::uint8, length, source, std::make_shared<Tensor>(file));
  }
  Tensor result(DType::uint8, length);
  const std::span target(result.bytes(), result.size());
  if (header.fortran_order) {
    copy_from_fortran_order(source, header.shape, encoding.bytes, target);
  } else {
    std::copy_n(source, target.size(), target.data());
  }
  for (size_t at = 0; header.big_endian && at < target.size(); at += encoding.word) {
    std::ranges::reverse(target.subspan(at, encoding.word));
  }
  return result;
}

std::string utf8_from_code_points(std::string_view cell) {
  std::string text;
  for (size_t at = 0; at < cell.size(); at += kCodePointBytes) {
    utf8proc_int32_t code = 0;
    std::memcpy(&code, &cell[at], kCodePointBytes);
    if (!utf8proc_codepoint_valid(code)) refuse("its text is not valid Unicode");
    std::array<utf8proc_uint8_t, kCodePointBytes> bytes{};
    text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
  }
  return text;
}

Tensor parse_strings(std::string_view cells, const Shape& shape, const Encoding& encoding) {
  Tensor result(DType::string, shape);
  for (std::string& text : result.data<std::string>()) {
    const std::string_view cell = cells.substr(0, encoding.bytes);
    cells.remove_prefix(encoding.bytes);
    text = encoding.word == 1 ? std::string(cell) : utf8_from_code_points(cell);
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return result;
}

// One row of code points for each string, padded with zeros.
Tensor code_points_of(std::span<const std::string> texts) {
  std::vector<std::vector<int32_t>> rows;
  size_t width = 1;
  for (const std::string& text : texts) {
    auto& row = rows.emplace_back(text.size());
    const auto count = utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                          text.size(), row.data(), row.size(), {});
    if (count < 0) refuse("its text is not UTF-8, which only --format pb can hold");
    row.resize(count);
    width = std::max(width, row.size());
  }
  Tensor cells =
      Tensor::zeros(DType::int32, {static_cast<int64_t>(rows.size()), static_cast<int64_t>(width)});
  for (size_t i = 0; i < rows.size(); ++i) {
    std::ranges::copy(rows[i], &cells.data<int32_t>()[i * width]);
  }
  return cells;
}

}  // namespace

bool is_npy(const Tensor& file) { return chars_of(file).starts_with(kMagic); }

Tensor parse_npy(const Tensor& file, DType expected) {
  const Header header = parse_header(chars_of(file));
  const Encoding encoding = encoding_of(header.code, expected);
  const size_t present = file.size() - header.size;
  if (present % encoding.bytes != 0 || present / encoding.bytes != header.shape.elements()) {
    refuse("it has {} of data, which is not the size of {}{}", counted(present, "byte"),
           name_of(encoding.dtype), to_string(header.shape));
  }
  Tensor bytes = native_bytes(file, header, encoding);
  if (encoding.dtype == DType::string)
    return parse_strings(chars_of(bytes), header.shape, encoding);

  // Kernels rely on the unused bits of a byte being zero.
  if (encoding.dtype == DType::boolean) {
    for (uint8_t& byte : bytes.data<uint8_t>()) byte = byte != 0;
  } else if (const int bits = bits_of(encoding.dtype); bits < 8) {
    for (uint8_t& byte : bytes.data<uint8_t>()) byte &= (1 << bits) - 1;
  }
  return Tensor::view(encoding.dtype, header.shape, bytes.bytes(), std::make_shared<Tensor>(bytes));
}

NpyFile to_npy(const Tensor& tensor) {
  Tensor elements = tensor;
  std::string code(code_of(tensor.dtype()));
  if (tensor.dtype() == DType::string) {
    elements = code_points_of(tensor.data<std::string>());
    code = fmt::format("U{}", elements.shape()[1]);
  } else if (code.empty()) {
    code = fmt::format("V{}", size_of(tensor.dtype()));
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, sizes);

  std::string header(kMagic);
  header += {1, 0};
  const size_t unpadded = header.size() + 2 + dict.size();
  dict.append(kHeaderAlignment - unpadded % kHeaderAlignment, ' ').back() = '\n';
  header += {static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)};
  return {header + dict, elements};
}

}  // namespace onnxrun::cli
