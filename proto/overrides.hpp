#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "onnxrun/model.hpp"
#include "proto/wire.hpp"

namespace onnxrun {

/// What LoadOptions put in place of parts of a model's file. The options must outlive it.
class Overrides {
 public:
  explicit Overrides(const LoadOptions& options);

  /// The tensor that was given for an initializer, if any. Throws unless it fits.
  std::optional<Tensor> replacement(const pb::TensorProto& initializer) const;
  /// Gives the free axes of `type`, which was decoded from `proto`, the sizes that were asked for.
  void fix_dimensions(const pb::TypeProto& proto, ValueType& type) const;

 private:
  std::map<std::string_view, const Value*> initializers_;
  std::span<const DimensionOverride> dimensions_;
};

}  // namespace onnxrun
