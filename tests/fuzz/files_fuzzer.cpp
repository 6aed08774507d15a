// Any bytes as a .npy, .npz, .json or .pb file. The first two choose the type that is asked for.

#include <cstdlib>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "limited.hpp"

namespace onnxrun::fuzz {
namespace {

ValueType type_from(uint8_t structure, uint8_t element) {
  using Kind = ValueType::Kind;
  ValueType tensor{Kind::tensor, static_cast<DType>(1 + element % (kDTypeCount - 1))};
  ValueType map{Kind::map, structure < 128 ? DType::int64 : DType::string, {}, {tensor}};
  ValueType sequence{.kind = Kind::sequence, .element = {tensor}};
  switch (structure % 6) {
    case 1: return sequence;
    case 2: return {.kind = Kind::optional, .element = {tensor}};
    case 3: return {.kind = Kind::optional, .element = {sequence}};
    case 4: return map;
    case 5: return {.kind = Kind::sequence, .element = {map}};
    default: return tensor;
  }
}

// Whatever was read must survive being written and read again.
void check_round_trip(const Value& value, const ValueType& type) {
  const std::string file = serialize_value({"", value}, type);
  const Value again = parse_value(std::as_bytes(std::span(file)), type).value;
  if (value.is_tensor() && !cli::difference(again, value, {}).empty()) std::abort();
  if (value.is_tensor()) cli::to_npy(value.tensor());
}

void read_every_way(const Tensor& file, const ValueType& type) {
  const auto read_npy = [&](const Tensor& npy) {
    check_round_trip(cli::parse_npy(npy, type.dtype), {ValueType::Kind::tensor});
  };
  allowing_errors([&] {
    if (cli::is_npy(file)) return read_npy(file);
    if (!cli::is_npz(file)) return;
    for (const cli::ZipEntry& entry : cli::parse_npz(file)) read_npy(entry.file);
  });
  allowing_errors([&] {
    const ValueInfo input{"x", type};
    for (const NamedValue& read : cli::parse_json_inputs(cli::chars_of(file), {&input, 1})) {
      check_round_trip(read.value, type);
    }
  });
  allowing_errors([&] { check_round_trip(parse_value(cli::bytes_of(file), type).value, type); });
}

}  // namespace
}  // namespace onnxrun::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxrun;
  if (size < 2) return 0;
  std::vector<uint8_t> bytes(data + 2, data + size);
  fuzz::read_every_way(Tensor::view(bytes, {std::ssize(bytes)}), fuzz::type_from(data[0], data[1]));
  return 0;
}
