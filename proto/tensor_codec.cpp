#include "proto/tensor_codec.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <cstring>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/element_count.hpp"
#include "runtime/values/file_view.hpp"

namespace onnxrun {
namespace {

static_assert(std::endian::native == std::endian::little, "raw_data is used as it is");

constexpr size_t kSmallestView = 4096;

template <class Repeated>
auto span_of(const Repeated& field) {
  return std::span(field.data(), field.size());
}

size_t stored_bytes(DType dtype, const Shape& shape) {
  return ceil_div(uint64_t{element_count(dtype, shape)} * bits_of(dtype), 8);
}

// Elements of under 8 bits form a stream that fills each byte from its low end.
void unpack(Bytes packed, Tensor& tensor) {
  const int bits = bits_of(tensor.dtype());
  uint32_t pending = 0;
  int available = 0;
  for (size_t i = 0, next = 0; i < tensor.size(); ++i, pending >>= bits, available -= bits) {
    if (available < bits) {
      pending |= std::to_integer<uint32_t>(packed[next++]) << available;
      available += 8;
    }
    tensor.bytes()[i] = static_cast<std::byte>(pending & ((1U << bits) - 1));
  }
}

void pack(const Tensor& tensor, std::string& packed) {
  const int bits = bits_of(tensor.dtype());
  uint32_t pending = 0;
  int filled = 0;
  for (size_t i = 0; i < tensor.size(); ++i) {
    pending |= (std::to_integer<uint32_t>(tensor.bytes()[i]) & ((1U << bits) - 1)) << filled;
    for (filled += bits; filled >= 8; filled -= 8, pending >>= 8)
      packed += static_cast<char>(pending);
  }
  if (filled > 0) packed += static_cast<char>(pending);
}

void check_stored(size_t stored, uint64_t needed, const char* unit, DType dtype,
                  const Shape& shape) {
  require(stored == needed, "{}{} takes {} {}, but {} are stored", dtype, shape, needed, unit,
          stored);
}

Tensor from_bytes(DType dtype, const Shape& shape, Bytes bytes) {
  check_stored(bytes.size(), stored_bytes(dtype, shape), "bytes", dtype, shape);
  Tensor tensor(dtype, shape);
  if (bits_of(dtype) < 8) {
    unpack(bytes, tensor);
  } else if (dtype == DType::boolean) {
    convert(DType::uint8, bytes.data(), dtype, tensor.bytes(), tensor.size());
  } else {
    copy_elements(dtype, bytes.data(), tensor.bytes(), tensor.size());
  }
  return tensor;
}

// A wider field holds narrow elements, or packed bytes, in its low bits.
template <class Wide>
Tensor from_low_bits(DType dtype, const Shape& shape, std::span<const Wide> field) {
  const bool packed = bits_of(dtype) == 2 || bits_of(dtype) == 4;
  const uint64_t count = packed ? stored_bytes(dtype, shape) : shape.elements();
  check_stored(field.size(), count, "elements", dtype, shape);
  const size_t width = size_of(dtype);
  Tensor narrow(dtype, packed ? Shape{static_cast<int64_t>(count)} : shape);
  convert(kDTypeOf<Wide>, field.data(),
          dtype == DType::boolean ? dtype
          : width == 1            ? DType::uint8
          : width == 2            ? DType::uint16
                                  : DType::uint32,
          narrow.bytes(), count);
  return packed ? from_bytes(dtype, shape, {narrow.bytes(), narrow.size()}) : narrow;
}

Tensor from_typed_fields(DType dtype, const Shape& shape, const pb::TensorProto& stored) {
  const auto same_bits = [&](const auto& field) {
    return from_bytes(dtype, shape, std::as_bytes(span_of(field)));
  };
  switch (dtype) {
    case DType::float32:
    case DType::complex64: return same_bits(stored.float_data());
    case DType::float64:
    case DType::complex128: return same_bits(stored.double_data());
    case DType::int64: return same_bits(stored.int64_data());
    case DType::uint64: return same_bits(stored.uint64_data());
    case DType::uint32: return from_low_bits(dtype, shape, span_of(stored.uint64_data()));
    case DType::string: break;
    default: return from_low_bits(dtype, shape, span_of(stored.int32_data()));
  }
  check_stored(stored.string_data_size(), shape.elements(), "elements", dtype, shape);
  Tensor strings(dtype, shape);
  std::ranges::copy(stored.string_data(), strings.data<std::string>().begin());
  return strings;
}

}  // namespace

DType decode_dtype(int64_t code) {
  require(code > 0 && code < kDTypeCount, "its element type is {}, which is unknown", code);
  return static_cast<DType>(code);
}

ValueType decode_type(const pb::TypeProto& type) {
  using Kind = ValueType::Kind;
  if (type.has_sequence_type()) {
    return {.kind = Kind::sequence, .element = {decode_type(type.sequence_type().elem_type())}};
  }
  if (type.has_optional_type()) {
    return {.kind = Kind::optional, .element = {decode_type(type.optional_type().elem_type())}};
  }
  if (type.has_map_type()) {
    return {.kind = Kind::map,
            .dtype = decode_dtype(type.map_type().key_type()),
            .element = {decode_type(type.map_type().value_type())}};
  }
  if (type.tensor_type().elem_type() == pb::TensorProto::UNDEFINED) return {};
  ValueType tensor{Kind::tensor, decode_dtype(type.tensor_type().elem_type())};
  if (!type.tensor_type().has_shape()) return tensor;
  tensor.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    const int64_t size = dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1;
    tensor.shape->push_back({size, dim.dim_param()});
  }
  return tensor;
}

Tensor TensorDecoder::decode(const pb::TensorProto& tensor) {
  const DType dtype = decode_dtype(tensor.data_type());
  const Shape shape(span_of(tensor.dims()));
  require(!tensor.has_segment(), "it is a segment of a larger tensor, which is not supported");
  if (dtype == DType::string) return from_typed_fields(dtype, shape, tensor);

  const size_t size = stored_bytes(dtype, shape);
  const bool usable_as_stored = bits_of(dtype) >= 8 && dtype != DType::boolean;
  ExternalData::Found stored{file_};
  if (tensor.data_location() == pb::TensorProto::EXTERNAL) {
    if (external_.has_reader()) {
      Tensor read(dtype, shape);
      external_.read(tensor, {read.bytes(), size});
      return usable_as_stored ? read : from_bytes(dtype, shape, {read.bytes(), size});
    }
    stored = external_.find(tensor, size);
  } else if (const std::optional<Bytes> lifted = wire_.lifted(tensor)) {
    stored.bytes = *lifted;
  } else if (tensor.raw_data().empty()) {
    return from_typed_fields(dtype, shape, tensor);
  } else {
    return from_bytes(dtype, shape, std::as_bytes(span_of(tensor.raw_data())));
  }
  if (!usable_as_stored || size < kSmallestView || stored.bytes.size() != size) {
    return from_bytes(dtype, shape, stored.bytes);
  }
  return make_file_view(dtype, shape, stored.bytes, std::move(stored.file));
}

Tensor TensorDecoder::decode_naming_errors(const pb::TensorProto& tensor) {
  try {
    return decode(tensor);
  } catch (const Error& error) {
    fail(error.code(), "tensor \"{}\": {}", tensor.name(), error.what());
  }
}

Tensor TensorDecoder::view(const pb::TensorProto& tensor) {
  try {
    return decode_naming_errors(tensor);
  } catch (const Error& error) {
    if (unreadable_ == nullptr || tensor.data_location() != pb::TensorProto::EXTERNAL) throw;
    if (unreadable_->empty()) unreadable_->emplace_back(error.what());
    return Tensor::view(decode_dtype(tensor.data_type()), Shape(span_of(tensor.dims())), nullptr);
  }
}

Tensor TensorDecoder::copy(const pb::TensorProto& tensor) {
  const Tensor decoded = decode_naming_errors(tensor);
  return is_file_view(decoded) ? copy_out_of_file(decoded) : decoded;
}

Tensor TensorDecoder::densify(const pb::SparseTensorProto& sparse) {
  const Tensor values = copy(sparse.values());
  const Shape shape(span_of(sparse.dims()));
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  if (values.size() == 0) return dense;

  // An index is one position in the flattened tensor, or a coordinate for each axis.
  const Tensor stored = copy(sparse.indices());
  const std::vector<int64_t> indices = to_integers(stored);
  const Shape bounds = stored.rank() == 2 ? shape : Shape{shape.elements()};
  const std::string& name = sparse.values().name();
  require(indices.size() == values.size() * bounds.size(),
          "sparse tensor \"{}\" has {} values, but indices of shape {}", name, values.size(),
          stored.shape());
  const size_t width = size_of(values.dtype());
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (size_t axis = 0; axis < bounds.size(); ++axis) {
      const int64_t index = indices[i * bounds.size() + axis];
      require(index >= 0 && index < bounds[axis],
              "sparse tensor \"{}\" has the index {}, which is outside its shape {}", name, index,
              shape);
      position = position * bounds[axis] + index;
    }
    copy_elements(values.dtype(), values.bytes() + i * width, dense.bytes() + position * width, 1);
  }
  return dense;
}

void append_field_header(int field, size_t length, std::string& message) {
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> header{};
  using Stream = google::protobuf::io::CodedOutputStream;
  uint8_t* end = Stream::WriteVarint32ToArray(field << 3 | kLengthDelimited, header.data());
  message.append(header.data(), Stream::WriteVarint64ToArray(length, end));
}

void encode_tensor(const Tensor& tensor, const std::string& name, std::string& message) {
  pb::TensorProto head;
  for (const int64_t dim : tensor.shape()) head.add_dims(dim);
  head.set_data_type(static_cast<int>(tensor.dtype()));
  if (!name.empty()) head.set_name(name);
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.data<std::string>()) head.add_string_data(text);
  }
  require(head.AppendToString(&message), "{} is too large for a .pb file", describe(tensor));
  if (tensor.dtype() == DType::string) return;

  // Written by hand, since the generated class would make one more copy of the elements.
  const size_t size = stored_bytes(tensor.dtype(), tensor.shape());
  append_field_header(pb::TensorProto::kRawDataFieldNumber, size, message);
  if (bits_of(tensor.dtype()) < 8) return pack(tensor, message);
  message.append(reinterpret_cast<const char*>(tensor.bytes()), size);
}

}  // namespace onnxrun
