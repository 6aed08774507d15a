// onnxrun._core: the C++ interface as Python objects. The package adds ONNX Runtime's on top.

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "onnxrun/extras.hpp"
#include "onnxrun/onnxrun.hpp"
#include "runner.hpp"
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

Model load(nb::handle source, bool optimize, std::vector<std::string> outputs,
           nb::handle external_data_folder, int log_level, size_t max_memory) {
  LoadOptions options{.optimize = optimize,
                      .outputs = std::move(outputs),
                      .external_data_folder = text_from_python(external_data_folder),
                      .custom_operators = extra_operators(),
                      .max_memory = max_memory};
  if (log_level <= static_cast<int>(LogLevel::warning)) {
    options.log = log_to_stderr(static_cast<LogLevel>(std::max(log_level, 0)));
  }
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release release;
    return Model::load(view, options);
  }
  const std::filesystem::path path = text_from_python(source);
  const nb::gil_scoped_release release;
  return Model::load(path, options);
}

// Messages quote names from the model, which need not be UTF-8.
void translate_error(const std::exception_ptr& thrown, void* python_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(python_type), to_python(error.what()).ptr());
  }
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", load, "source"_a, "optimize"_a, "outputs"_a, "external_data_folder"_a,
                  "log_level"_a, "max_memory"_a)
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
      .def("add_state", [](SessionOptions& options, std::string output, std::string input) {
        options.state.push_back({std::move(output), std::move(input)});
      });

  nb::class_<Terminator>(module, "Terminator")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const Terminator& self) { return self.is_set; }, &Terminator::set);

  nb::class_<Runner>(module, "Runner")
      .def(nb::init<Model, const SessionOptions&>())
      .def("run", &Runner::run, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none())
      .def("reset_state", &Runner::reset_state)
      .def("profile", &Runner::profile);
}

}  // namespace
}  // namespace onnxrun::python

NB_MODULE(_core, module) {
  using namespace onnxrun;
  using namespace onnxrun::python;
  // Sessions in module-level variables may rightly outlive the interpreter's last collection.
  nb::set_leak_warnings(false);
  import_numpy();

  PyObject* error = PyErr_NewException("onnxrun.Error", PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate_error, error);

  module.def("version", version);
  module.def("simd_target", simd_target);
  module.def("simd_targets", simd_targets);
  bind_model(module);
  bind_runner(module);
}
