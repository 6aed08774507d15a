#include "proto/overrides.hpp"

#include <algorithm>
#include <cctype>

#include "proto/tensor_codec.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

bool applies(const DimensionOverride& wish, const pb::TensorShapeProto::Dimension& axis) {
  if (!wish.is_denotation) return wish.name == axis.dim_param();
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(wish.name, axis.denotation(), {}, lower, lower);
}

}  // namespace

Overrides::Overrides(const LoadOptions& options) : dimensions_(options.dimensions) {
  for (const NamedValue& given : options.initializers) initializers_[given.name] = &given.value;
  for (const DimensionOverride& wish : dimensions_) {
    require(!wish.name.empty() && wish.size >= 0, ErrorCode::invalid_argument,
            "the dimension \"{}\" cannot be given the size {}", wish.name, wish.size);
  }
}

std::optional<Tensor> Overrides::replacement(const pb::TensorProto& initializer) const {
  const auto found = initializers_.find(initializer.name());
  if (found == initializers_.end()) return std::nullopt;
  const Value& given = *found->second;
  const DType dtype = decode_dtype(initializer.data_type());
  const Shape shape(std::span(initializer.dims().data(), initializer.dims_size()));
  require(given.is_tensor() && given.dtype() == dtype && given.shape() == shape,
          ErrorCode::invalid_argument, "the initializer \"{}\" is {}{}, so {} cannot replace it",
          initializer.name(), dtype, shape, describe(given));
  return given.tensor().to_owned();
}

void Overrides::fix_dimensions(const pb::TypeProto& proto, ValueType& type) const {
  if (type.kind != ValueType::Kind::tensor || !type.shape) return;
  for (const DimensionOverride& wish : dimensions_) {
    for (int axis = 0; axis < std::ssize(*type.shape); ++axis) {
      if (!applies(wish, proto.tensor_type().shape().dim(axis))) continue;
      Dimension& dimension = (*type.shape)[axis];
      require(dimension.size < 0 || dimension.size == wish.size, ErrorCode::invalid_argument,
              "its dimension \"{}\" has the size {}, and cannot be given {}", wish.name,
              dimension.size, wish.size);
      dimension = {wish.size};
    }
  }
}

}  // namespace onnxrun
