#pragma once

#include <map>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "onnxrun/model.hpp"
#include "options.hpp"
#include "values/dimensions.hpp"

namespace onnxrun::cli {

/// Makes seeded values for a model's inputs.
class Generator {
 public:
  /// `given` has an entry for each input. Those with a value settle the dimensions that they name.
  Generator(std::span<const ValueInfo> inputs, std::span<const Value> given,
            const Options& options);

  Value generate(const ValueInfo& input);
  /// The sizes that nothing settled, such as "batch=1".
  std::vector<std::string> guesses() const;

 private:
  Value value_of(const ValueInfo& input, const ValueType& type);
  Shape shape_of(const ValueInfo& input, const ValueType& type);
  Tensor tensor_of(const ValueInfo& input, DType dtype, const Shape& shape);

  std::mt19937_64 random_;
  uint64_t max_memory_;
  DimensionSizes dims_;
  std::map<std::string, Shape> shapes_;
  std::vector<std::string> unnamed_guesses_;
  bool one_is_an_index_ = true;
};

}  // namespace onnxrun::cli
