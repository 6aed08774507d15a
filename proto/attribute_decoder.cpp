#include "proto/attribute_decoder.hpp"

namespace onnxrun {
namespace {

template <class T, class Repeated>
Tensor list_of(const Repeated& field) {
  Tensor list(kDTypeOf<T>, {field.size()});
  std::ranges::copy(field, list.data<T>().begin());
  return list;
}

}  // namespace

pb::AttributeProto::AttributeType type_of(const pb::AttributeProto& attribute) {
  using Proto = pb::AttributeProto;
  if (attribute.type() != Proto::UNDEFINED) return attribute.type();
  if (attribute.has_f()) return Proto::FLOAT;
  if (attribute.has_i()) return Proto::INT;
  if (attribute.has_s()) return Proto::STRING;
  if (attribute.has_t()) return Proto::TENSOR;
  if (attribute.has_g()) return Proto::GRAPH;
  if (attribute.floats_size() > 0) return Proto::FLOATS;
  return attribute.strings_size() > 0 ? Proto::STRINGS : Proto::INTS;
}

Attribute decode_attribute(const std::string& name, const pb::AttributeProto& attribute,
                           TensorDecoder& tensors) {
  using Proto = pb::AttributeProto;
  using Kind = Attribute::Kind;
  switch (type_of(attribute)) {
    case Proto::FLOAT: return {name, attribute.f()};
    case Proto::INT: return {name, attribute.i()};
    case Proto::STRING: return {name, std::string_view(attribute.s())};
    case Proto::TENSOR: return {name, tensors.copy(attribute.t())};
    case Proto::SPARSE_TENSOR: return {name, tensors.densify(attribute.sparse_tensor())};
    case Proto::FLOATS: return {name, Kind::reals, list_of<float>(attribute.floats())};
    case Proto::INTS: return {name, Kind::integers, list_of<int64_t>(attribute.ints())};
    case Proto::STRINGS: return {name, Kind::texts, list_of<std::string>(attribute.strings())};
    case Proto::TYPE_PROTO: return {name, Kind::type};
    default: return {name, Kind::other};
  }
}

}  // namespace onnxrun
