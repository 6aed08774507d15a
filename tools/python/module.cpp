// onnxrun._core: the C++ interface as Python objects. The package adds ONNX Runtime's on top.

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "onnxrun/extras.hpp"
#include "onnxrun/onnxrun.hpp"
#include "onnxrun/random.hpp"
#include "runner.hpp"
#include "utf8.hpp"
#include "values.hpp"

namespace onnxrun::python {
namespace {

using namespace nb::literals;

// As ONNX's schemas spell a type.
std::string type_name(DType dtype) {
  if (dtype == DType::float32) return "float";
  if (dtype == DType::float64) return "double";
  return std::string(name_of(dtype));
}

std::string type_name(const ValueType& type) {
  const std::string element = type.element.empty() ? "" : type_name(type.element.front());
  switch (type.kind) {
    case ValueType::Kind::tensor: return "tensor(" + type_name(type.dtype) + ")";
    case ValueType::Kind::sequence: return "seq(" + element + ")";
    case ValueType::Kind::map: return "map(" + type_name(type.dtype) + "," + element + ")";
    case ValueType::Kind::optional: return "optional(" + element + ")";
    case ValueType::Kind::unknown: break;
  }
  return "";
}

nb::list declared_shape(const ValueType& type) {
  nb::list shape;
  for (const Dimension& axis : type.shape.value_or(std::vector<Dimension>())) {
    if (axis.size >= 0) {
      shape.append(axis.size);
    } else {
      shape.append(axis.name.empty() ? nb::none() : to_python(axis.name));
    }
  }
  return shape;
}

nb::list describe_values(std::span<const ValueInfo> values) {
  nb::list described;
  for (const ValueInfo& value : values) {
    described.append(nb::make_tuple(to_python(value.name), type_name(value.type),
                                    declared_shape(value.type), value.has_default));
  }
  return described;
}

nb::dict describe_metadata(const Metadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) {
    properties[to_python(key)] = to_python(value);
  }
  nb::dict fields;
  fields["producer_name"] = to_python(metadata.producer_name);
  fields["graph_name"] = to_python(metadata.graph_name);
  fields["graph_description"] = to_python(metadata.graph_description);
  fields["domain"] = to_python(metadata.domain);
  fields["description"] = to_python(metadata.description);
  fields["version"] = metadata.model_version;
  fields["custom_metadata_map"] = properties;
  return fields;
}

Model load(nb::handle source, LoadOptions options) {
  options.custom_operators = extra_operators();
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release release;
    return Model::load(view, options);
  }
  const std::filesystem::path path = utf8_path(text_from_python(source));
  const nb::gil_scoped_release release;
  return Model::load(path, options);
}

const char* code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return "invalid_argument";
    case ErrorCode::no_such_file: return "no_such_file";
    case ErrorCode::invalid_protobuf: return "invalid_protobuf";
    case ErrorCode::invalid_model: return "invalid_model";
    case ErrorCode::not_implemented: return "not_implemented";
    case ErrorCode::out_of_memory: return "out_of_memory";
    case ErrorCode::cancelled: return "cancelled";
    case ErrorCode::timed_out: return "timed_out";
    case ErrorCode::failed: break;
  }
  return "failed";
}

// Messages quote names from the model, which need not be UTF-8.
void translate_error(const std::exception_ptr& thrown, void* error_for) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised = nb::handle(static_cast<PyObject*>(error_for))(
        code_name(error.code()), to_python(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

DType checked_dtype(int code) {
  if (code > 0 && code < kDTypeCount) return static_cast<DType>(code);
  throw Error(ErrorCode::invalid_argument, std::to_string(code) + " is not an element type");
}

// Changes the kind of number that a DLPack capsule says it holds, if that is `from`.
bool retype_capsule(nb::handle capsule, uint8_t from, uint8_t to) {
  struct TensorHead {
    void* data;
    int32_t device_type, device_id, rank;
    uint8_t kind;
  };
  auto* head = static_cast<TensorHead*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (head == nullptr) throw nb::python_error();
  if (head->kind != from) return false;
  head->kind = to;
  return true;
}

void bind_arrays(nb::module_& module) {
  module.attr("ELEMENT_TYPE_COUNT") = kDTypeCount;
  module.def("element_type", [](nb::handle array) { return static_cast<int>(dtype_of(array)); });
  module.def("retype_capsule", retype_capsule);
  module.def("element_bits", [](int code) { return bits_of(checked_dtype(code)); });
  module.def("numpy_type", [](int code) { return numpy_dtype(checked_dtype(code)); });
  module.def("type_name", [](int code) { return type_name(checked_dtype(code)); });
  module.def(
      "array_at",
      [](uintptr_t address, int code, const std::vector<int64_t>& sizes, nb::handle owner) {
        const DType dtype = checked_dtype(code);
        const Tensor view = Tensor::view(dtype, Shape(sizes), reinterpret_cast<void*>(address));
        if (dtype == DType::string || (address == 0 && view.size() > 0)) {
          throw Error(ErrorCode::invalid_argument, "the address of numbers is needed");
        }
        return array_over(view, owner);
      },
      "address"_a, "element_type"_a, "shape"_a, "owner"_a = nb::none());
}

void bind_load_options(nb::module_& module) {
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def_rw("optimize", &LoadOptions::optimize)
      .def_rw("outputs", &LoadOptions::outputs)
      .def_rw("max_memory", &LoadOptions::max_memory)
      .def("set_precision",
           [](LoadOptions& options, const std::string& name) {
             options.precision = precision_named(name);
           })
      .def("set_folders",
           [](LoadOptions& options, nb::handle external_data, nb::handle cache) {
             options.external_data_folder = utf8_path(text_from_python(external_data));
             options.cache = utf8_path(text_from_python(cache));
           })
      .def("log_to_stderr", [](LoadOptions& options,
                               uint8_t level) { options.log = log_to_stderr(LogLevel{level}); })
      .def("log_to",
           [](LoadOptions& options, std::function<void(int, nb::object)> callback) {
             options.log = [callback = std::move(callback)](LogLevel level, std::string_view text) {
               const nb::gil_scoped_acquire acquire;
               callback(static_cast<int>(level), to_python(text));
             };
           })
      .def("add_dimension",
           [](LoadOptions& options, std::string name, int64_t size, bool is_denotation) {
             options.dimensions.push_back({std::move(name), size, is_denotation});
           })
      .def("add_initializer",
           [](LoadOptions& options, std::string name, nb::handle array) {
             std::vector<nb::object> keep_alive;
             options.initializers.push_back(
                 {std::move(name), from_python(array, {}, keep_alive).clone()});
           })
      .def(
          "add_external_file",
          [](LoadOptions& options, std::string location, nb::handle contents) {
            // It is a contiguous array of bytes, so this views it.
            std::vector<nb::object> keep_alive;
            const Value bytes = from_python(contents, {}, keep_alive);
            options.external_files.push_back(
                {std::move(location), {bytes.tensor().bytes(), bytes.tensor().byte_size()}});
          },
          nb::keep_alive<1, 3>());
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def("inputs", [](const Model& model) { return describe_values(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe_values(model.outputs()); })
      .def("metadata", [](const Model& model) { return describe_metadata(model.metadata()); });

  module.def("supported_operators", [] {
    nb::dict versions;
    for (const OperatorInfo& op : supported_operators(extra_operators())) {
      versions[nb::make_tuple(op.domain, op.name)] = op.versions;
    }
    return versions;
  });
}

void bind_runner(nb::module_& module) {
  nb::class_<NodeProfile>(module, "NodeProfile")
      .def_ro("name", &NodeProfile::name)
      .def_ro("op", &NodeProfile::op)
      .def_ro("shapes", &NodeProfile::shapes)
      .def_ro("calls", &NodeProfile::calls)
      .def_ro("seconds", &NodeProfile::seconds)
      .def_ro("flops", &NodeProfile::flops);

  nb::class_<SessionOptions>(module, "RunnerOptions")
      .def(nb::init<>())
      .def_rw("threads", &SessionOptions::threads)
      .def_rw("profile", &SessionOptions::profile)
      .def_rw("max_memory", &SessionOptions::max_memory)
      .def_rw("timeout", &SessionOptions::timeout)
      .def("make_pool", [](SessionOptions& self) { self.pool = make_thread_pool(self.threads); })
      .def("share_pool",
           [](SessionOptions& self, SessionOptions& other) { self.pool = other.pool; })
      .def("add_state", [](SessionOptions& options, std::string output, std::string input) {
        options.state.push_back({std::move(output), std::move(input)});
      });

  nb::class_<CallOptions>(module, "CallOptions")
      .def(nb::init<>())
      .def_rw("_added_inputs", &CallOptions::added_inputs)
      .def_prop_rw(
          "terminate", [](const CallOptions& self) { return self.terminate.load(); },
          [](CallOptions& self, bool value) { self.terminate = value; });

  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def("start_time_ns", &Trace::start_time_ns)
      .def("write",
           [](Trace& trace, nb::handle path) { trace.write(utf8_path(text_from_python(path))); });

  nb::class_<ObjectRunner>(module, "Runner")
      .def(nb::init<const Model&, SessionOptions, std::shared_ptr<Trace>>(), "model"_a, "options"_a,
           "trace"_a.none())
      .def("run", &ObjectRunner::run, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none())
      .def("_run_into", &ObjectRunner::run_into, "output_names"_a, "input_feed"_a, "targets"_a,
           "run_options"_a.none())
      .def("reset_state", &ObjectRunner::reset_state)
      .def("profile", &ObjectRunner::profile);
}

}  // namespace
}  // namespace onnxrun::python

NB_MODULE(_core, module) {
  using namespace onnxrun;
  using namespace onnxrun::python;
  // Sessions in module-level variables may rightly outlive the interpreter's last collection.
  nb::set_leak_warnings(false);
  import_numpy();

  find_main_thread();
  nb::object error_for = nb::module_::import_("onnxrun._errors").attr("error_for");
  nb::register_exception_translator(translate_error, error_for.release().ptr());

  module.def("version", version);
  module.def("simd_target", simd_target);
  module.def("simd_targets", simd_targets);
  module.def("set_default_seed", set_default_seed);
  bind_arrays(module);
  bind_load_options(module);
  bind_model(module);
  bind_runner(module);
}
