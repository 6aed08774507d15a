#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/value.hpp"

namespace onnxrun::python {

namespace nb = nanobind;

/// Must precede the conversions.
void import_numpy();

/// Text from a model need not be UTF-8; other bytes become surrogates, as in file names.
nb::object to_python(std::string_view text);
std::string text_from_python(nb::handle object);

/// Views an array where it is contiguous, and copies it otherwise. The result borrows from
/// `object` and from what is appended to `keep_alive`. Python lists take the declared type.
Value from_python(nb::handle object, const ValueType& type, std::vector<nb::object>& keep_alive);

/// An array's own memory, for a run to write into. Throws if it is read-only or not contiguous.
Tensor writable_view(nb::handle array);

/// An array over the memory of a view, which `owner` keeps alive.
nb::object array_over(Tensor view, nb::handle owner);
nb::object numpy_dtype(DType dtype);
DType dtype_of(nb::handle array);

/// Takes the memory of a large tensor or a sequence, and leaves `value` empty. Anything else is
/// copied, so that the next run may write into it again.
nb::object to_python(Value& value);

}  // namespace onnxrun::python
