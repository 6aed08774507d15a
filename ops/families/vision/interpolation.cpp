#include "ops/families/vision/interpolation.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/widened.hpp"

namespace onnxrun {

Interpolation interpolation_of(const Attributes& attributes) {
  const size_t mode =
      attributes.choice("mode", {"nearest", "linear", "cubic", "bilinear", "bicubic"});
  return static_cast<Interpolation>(mode > 2 ? mode - 2 : mode);
}

Kernel interpolate_as_floats(Prepare& op, bool round) {
  const DType dtype = op.dtype(0);
  if (is_float(dtype)) return widen(op, Widen::floats);
  require(is_integer(dtype) || dtype == DType::boolean,
          "{} cannot be interpolated; it takes only the mode \"nearest\"", dtype);
  const int bits = dtype == DType::boolean ? 1 : bits_of(dtype) - is_signed_integer(dtype);
  const DType real = bits <= 16 ? DType::float32 : DType::float64;

  Composite graph(op);
  std::vector<ValueId> inputs{graph.cast(graph.input(0), real)};
  for (size_t i = 1; i < op.input_count(); ++i) inputs.push_back(graph.input(i));
  ValueId y = graph.add_copy(op.node(), inputs)[0];
  if (round) y = graph.add("Round", {y});
  const double end = std::ldexp(1.0, bits);
  y = graph.add("Clip", {y, graph.scalar(is_signed_integer(dtype) ? -end : 0, real),
                         graph.scalar(end - 1, real)});
  return graph.finish({graph.cast(y, dtype)});
}

}  // namespace onnxrun
