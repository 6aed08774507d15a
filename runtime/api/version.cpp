#include "onnxrun/model.hpp"

namespace onnxrun {

std::string_view version() { return ONNXRUN_VERSION; }

}  // namespace onnxrun
