#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "onnxrun/error.hpp"

namespace onnxrun {

/// Element types, numbered as in ONNX's TensorProto.DataType. In memory, an element of 2, 4 or 6
/// bits fills the low bits of a byte of its own, and a string is a std::string.
enum class DType : uint8_t {
  undefined,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  uint4,
  int4,
  float4e2m1,
  float8e8m0,
  uint2,
  int2,
  float6e2m3,
  float6e3m2,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::float6e3m2) + 1;

ONNXRUN_API std::string_view name_of(DType dtype);
/// The bytes that one element takes in memory.
ONNXRUN_API size_t size_of(DType dtype);
/// The bits that one element takes in a file.
ONNXRUN_API int bits_of(DType dtype);
/// True for real floating-point types of any width.
ONNXRUN_API bool is_float(DType dtype);
ONNXRUN_API bool is_signed_integer(DType dtype);
ONNXRUN_API bool is_unsigned_integer(DType dtype);
inline bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// The element type that a C++ type stands for.
template <class T>
inline constexpr DType kDTypeOf = DType::undefined;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::float32;
template <> inline constexpr DType kDTypeOf<double> = DType::float64;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::int8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::int16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::int32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::int64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::uint8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::uint16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::uint32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::uint64;
template <> inline constexpr DType kDTypeOf<bool> = DType::boolean;
template <> inline constexpr DType kDTypeOf<std::string> = DType::string;
// clang-format on

}  // namespace onnxrun
