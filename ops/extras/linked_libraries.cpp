// Stands in for libraries.cpp where the module's code is linked in.

#include "libraries.hpp"

namespace onnxrun {

extern "C" const Libraries onnxrun_libraries_3;

const Libraries& libraries() { return onnxrun_libraries_3; }

}  // namespace onnxrun
