#include "values.hpp"

// nanobind's own arrays know neither strings nor the types of ml_dtypes.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstring>
#include <utility>

namespace onnxrun::python {
namespace {

// Below this, copying a result is cheaper than allocating the next one.
constexpr size_t kLargeBytes = size_t{4} << 10;

// Indexed by DType; NumPy's own types come first.
constexpr std::array<const char*, kDTypeCount> kNumpyNames{"",
                                                           "float32",
                                                           "uint8",
                                                           "int8",
                                                           "uint16",
                                                           "int16",
                                                           "int32",
                                                           "int64",
                                                           "object",
                                                           "bool",
                                                           "float16",
                                                           "float64",
                                                           "uint32",
                                                           "uint64",
                                                           "complex64",
                                                           "complex128",
                                                           "bfloat16",
                                                           "float8_e4m3fn",
                                                           "float8_e4m3fnuz",
                                                           "float8_e5m2",
                                                           "float8_e5m2fnuz",
                                                           "uint4",
                                                           "int4",
                                                           "float4_e2m1fn",
                                                           "float8_e8m0fnu",
                                                           "uint2",
                                                           "int2",
                                                           "float6_e2m3fn",
                                                           "float6_e3m2fn"};

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

PyArray_Descr* numpy_type(DType dtype) {
  static std::array<PyArray_Descr*, kDTypeCount> cache{};
  const auto index = static_cast<size_t>(dtype);
  if (cache[index] == nullptr) {
    if (dtype >= DType::bfloat16) nb::module_::import_("ml_dtypes");
    nb::object type = nb::module_::import_("numpy").attr("dtype")(kNumpyNames[index]);
    cache[index] = reinterpret_cast<PyArray_Descr*>(type.release().ptr());
  }
  return cache[index];
}

// NumPy's constructors steal a reference to the type.
PyArray_Descr* new_numpy_type(DType dtype) {
  PyArray_Descr* type = numpy_type(dtype);
  Py_INCREF(reinterpret_cast<PyObject*>(type));
  return type;
}

DType element_type(PyArrayObject* array, DType likely) {
  PyArray_Descr* type = PyArray_DESCR(array);
  if (likely != DType::undefined && type == numpy_type(likely)) return likely;
  if (std::string_view("SUT").find(type->kind) != std::string_view::npos) return DType::string;
  const nb::object name = nb::handle(reinterpret_cast<PyObject*>(type)).attr("name");
  const std::string text = text_from_python(name);
  const auto* found = std::ranges::find(kNumpyNames, text);
  if (found == kNumpyNames.end())
    throw Error(ErrorCode::invalid_argument, "ONNX has no type for NumPy's " + text);
  return static_cast<DType>(found - kNumpyNames.begin());
}

Shape shape_of(PyArrayObject* array) {
  Shape shape;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) shape.push_back(PyArray_DIM(array, axis));
  return shape;
}

nb::object contiguous_array(nb::handle object, DType dtype) {
  PyArray_Descr* type = dtype == DType::undefined ? nullptr : new_numpy_type(dtype);
  return checked(PyArray_FromAny(object.ptr(), type, 0, 0, NPY_ARRAY_CARRAY_RO, nullptr));
}

// NumPy would truncate the fractions of a list that it converts to an integer type.
nb::object array_from_list(nb::handle list, DType dtype) {
  if (is_integer(dtype)) {
    nb::object natural = contiguous_array(list, DType::undefined);
    const bool has_floats = PyArray_ISFLOAT(as_array(natural));
    if (has_floats && PyArray_SIZE(as_array(natural)) > 0) return natural;
  }
  return contiguous_array(list, dtype);
}

Tensor tensor_from_python(nb::handle object, DType declared, std::vector<nb::object>& keep_alive) {
  nb::object array = nb::borrow(object);
  if (!PyArray_Check(object.ptr())) {
    array = nb::hasattr(array, "__array__") ? contiguous_array(array, DType::undefined)
                                            : array_from_list(array, declared);
  }
  const DType dtype = element_type(as_array(array), declared);
  if (PyArray_DESCR(as_array(array)) != numpy_type(dtype) ||
      !PyArray_ISCARRAY_RO(as_array(array))) {
    array = contiguous_array(array, dtype);
  }
  const Shape shape = shape_of(as_array(array));
  void* data = PyArray_DATA(as_array(array));
  if (dtype != DType::string) {
    keep_alive.push_back(std::move(array));
    return Tensor::view(dtype, shape, data);
  }
  Tensor strings(dtype, shape);
  auto* const* item = static_cast<PyObject**>(data);
  for (std::string& text : strings.data<std::string>()) text = text_from_python(*item++);
  return strings;
}

nb::object new_array(const Tensor& tensor, void* data) {
  std::array<npy_intp, kMaxRank> dims;
  std::ranges::copy(tensor.shape(), dims.begin());
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_numpy_type(tensor.dtype()),
                                      static_cast<int>(tensor.rank()), dims.data(), nullptr, data,
                                      data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
}

nb::object copy_to_python(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  void* data = PyArray_DATA(as_array(array));
  if (tensor.dtype() == DType::string) {
    auto** item = static_cast<PyObject**>(data);
    for (const std::string& text : tensor.data<std::string>()) {
      Py_XDECREF(std::exchange(*item++, to_python(text).release().ptr()));
    }
  } else if (tensor.size() > 0) {
    std::memcpy(data, tensor.bytes(), tensor.byte_size());
  }
  return array;
}

// The types of ZipMap's many small maps skip NumPy.
nb::object element_to_python(const Tensor& tensor, size_t index) {
  switch (tensor.dtype()) {
    case DType::string: return to_python(tensor.data<std::string>()[index]);
    case DType::int64: return nb::int_(tensor.data<int64_t>()[index]);
    case DType::float32: return nb::float_(tensor.data<float>()[index]);
    default: break;
  }
  const std::byte* element = tensor.bytes() + index * size_of(tensor.dtype());
  return copy_to_python(Tensor::view(tensor.dtype(), {}, element)).attr("item")();
}

nb::object map_to_python(const Value& value) {
  nb::dict map;
  for (size_t i = 0; i < value.keys().size(); ++i) {
    map[element_to_python(value.keys(), i)] = element_to_python(value.values(), i);
  }
  return map;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object to_python(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  return checked(PyUnicode_DecodeUTF8(text.data(), size, "surrogateescape"));
}

std::string text_from_python(nb::handle object) {
  if (PyUnicode_CheckExact(object.ptr())) {
    Py_ssize_t size = 0;
    if (const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size)) return {text, text + size};
    PyErr_Clear();  // It has surrogates, which stand for bytes.
  }
  nb::object bytes = nb::borrow(object);
  if (!nb::isinstance<nb::bytes>(object)) {
    // Like ONNX Runtime, this takes any other object, such as pandas's missing value, as its str().
    bytes = checked(PyUnicode_AsEncodedString(nb::str(object).ptr(), "utf-8", "surrogateescape"));
  }
  return {PyBytes_AsString(bytes.ptr()), static_cast<size_t>(PyBytes_Size(bytes.ptr()))};
}

Value from_python(nb::handle object, const ValueType& type, std::vector<nb::object>& keep_alive) {
  using Kind = ValueType::Kind;
  static const ValueType kUnknown;
  if (object.is_none()) return {};
  if (!PyArray_Check(object.ptr()) && nb::hasattr(object, "_onnxrun_value")) {
    return from_python(keep_alive.emplace_back(object.attr("_onnxrun_value")).ptr(), type,
                       keep_alive);
  }
  const ValueType& element = type.element.empty() ? kUnknown : type.element.front();
  if (type.kind == Kind::optional) return from_python(object, element, keep_alive);
  if (nb::isinstance<nb::dict>(object)) {
    const auto map = nb::borrow<nb::dict>(object);
    return Value::map(tensor_from_python(map.keys(), type.dtype, keep_alive),
                      tensor_from_python(map.values(), element.dtype, keep_alive));
  }
  const bool is_list = nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
  if (is_list && type.kind == Kind::sequence) {
    std::vector<Value> items;
    for (const nb::handle item : object) items.push_back(from_python(item, element, keep_alive));
    DType dtype = element.kind == Kind::tensor ? element.dtype : DType::undefined;
    if (!items.empty() && items.front().is_tensor()) dtype = items.front().dtype();
    return Value::sequence(std::move(items), dtype);
  }
  return tensor_from_python(object, type.dtype, keep_alive);
}

Tensor writable_view(nb::handle array) {
  const DType dtype = dtype_of(array);
  if (dtype == DType::string || !PyArray_ISCARRAY(as_array(array))) {
    throw Error(ErrorCode::invalid_argument,
                "the buffer for an output must hold numbers, and be writable and contiguous");
  }
  return Tensor::view(dtype, shape_of(as_array(array)), PyArray_DATA(as_array(array)));
}

nb::object array_over(Tensor view, nb::handle owner) {
  nb::object array = new_array(view, view.bytes());
  if (PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object numpy_dtype(DType dtype) {
  return nb::borrow(reinterpret_cast<PyObject*>(numpy_type(dtype)));
}

DType dtype_of(nb::handle array) {
  if (!PyArray_Check(array.ptr())) throw Error(ErrorCode::invalid_argument, "it is not a tensor");
  return element_type(as_array(array), DType::float32);
}

nb::object to_python(Value& value) {
  if (!value.has_value()) return nb::none();
  if (value.kind() == Value::Kind::map) return map_to_python(value);
  if (value.kind() == Value::Kind::sequence) {
    nb::list items;
    for (Value& item : value.edit_items()) items.append(to_python(item));
    value = {};
    return items;
  }
  if (value.dtype() == DType::string || value.tensor().byte_size() < kLargeBytes) {
    return copy_to_python(value.tensor());
  }
  auto* tensor = new Tensor(value.tensor().to_owned());
  nb::capsule owner(tensor, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  value = {};
  return array_over(*tensor, owner);
}

}  // namespace onnxrun::python
