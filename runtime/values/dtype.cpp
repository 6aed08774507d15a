#include "onnxrun/dtype.hpp"

#include <array>

namespace onnxrun {
namespace {

enum class Family : uint8_t { other, real, signed_integer, unsigned_integer };
using enum Family;

struct Traits {
  char name[15];
  uint8_t bits;
  Family family;
};

constexpr std::array<Traits, kDTypeCount> kTraits{{
    {"undefined", 8, other},
    {"float32", 32, real},
    {"uint8", 8, unsigned_integer},
    {"int8", 8, signed_integer},
    {"uint16", 16, unsigned_integer},
    {"int16", 16, signed_integer},
    {"int32", 32, signed_integer},
    {"int64", 64, signed_integer},
    {"string", 0, other},
    {"bool", 8, other},
    {"float16", 16, real},
    {"float64", 64, real},
    {"uint32", 32, unsigned_integer},
    {"uint64", 64, unsigned_integer},
    {"complex64", 64, other},
    {"complex128", 128, other},
    {"bfloat16", 16, real},
    {"float8e4m3fn", 8, real},
    {"float8e4m3fnuz", 8, real},
    {"float8e5m2", 8, real},
    {"float8e5m2fnuz", 8, real},
    {"uint4", 4, unsigned_integer},
    {"int4", 4, signed_integer},
    {"float4e2m1", 4, real},
    {"float8e8m0", 8, real},
    {"uint2", 2, unsigned_integer},
    {"int2", 2, signed_integer},
    {"float6e2m3", 6, real},
    {"float6e3m2", 6, real},
}};

const Traits& traits(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

std::string_view name_of(DType dtype) { return traits(dtype).name; }
int bits_of(DType dtype) { return traits(dtype).bits; }
size_t size_of(DType dtype) {
  return dtype == DType::string ? sizeof(std::string) : (traits(dtype).bits + 7) / 8;
}
bool is_float(DType dtype) { return traits(dtype).family == real; }
bool is_signed_integer(DType dtype) { return traits(dtype).family == signed_integer; }
bool is_unsigned_integer(DType dtype) { return traits(dtype).family == unsigned_integer; }

}  // namespace onnxrun
