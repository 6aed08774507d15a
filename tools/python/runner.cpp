#include "runner.hpp"

#include <algorithm>
#include <utility>

#include "values.hpp"

namespace onnxrun::python {
namespace {

nb::dict positions_of(std::span<const ValueInfo> values) {
  nb::dict positions;
  for (size_t i = 0; i < values.size(); ++i) positions[to_python(values[i].name)] = i;
  return positions;
}

size_t position_of(nb::handle name, const nb::dict& positions, const std::string& kind) {
  PyObject* found = PyDict_GetItem(positions.ptr(), name.ptr());
  if (found != nullptr) return PyLong_AsSize_t(found);
  throw Error(ErrorCode::invalid_argument, "the model has no " + kind + " \"" +
                                               text_from_python(name) + "\"; its " + kind +
                                               "s are " + text_from_python(positions.keys()));
}

SessionOptions traced(SessionOptions options, Trace* trace) {
  if (trace != nullptr) options.observer = trace->observer();
  return options;
}

unsigned long main_thread = 0;

// A handler's exception, KeyboardInterrupt above all, stays set until the run has ended.
bool signal_handler_raised() {
  const nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

}  // namespace

void find_main_thread() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  const nb::object on_fork =
      nb::getattr(nb::module_::import_("os"), "register_at_fork", nb::none());
  if (on_fork.is_none()) return;
  on_fork(nb::arg("after_in_child") =
              nb::cpp_function([] { main_thread = PyThread_get_thread_ident(); }));
}

ObjectRunner::ObjectRunner(const Model& model, SessionOptions options, std::shared_ptr<Trace> trace)
    : trace_(std::move(trace)),
      runner_(model, traced(std::move(options), trace_.get())),
      input_positions_(positions_of(model.inputs())),
      output_positions_(positions_of(model.outputs())) {}

std::unique_ptr<ObjectRunner::Call> ObjectRunner::idle_call() {
  if (idle_calls_.empty()) {
    return std::make_unique<Call>(Call{std::vector<Value>(runner_.model().inputs().size()),
                                       std::vector<Value>(runner_.model().outputs().size())});
  }
  std::unique_ptr<Call> call = std::move(idle_calls_.back());
  idle_calls_.pop_back();
  return call;
}

void ObjectRunner::read_inputs(nb::handle input_feed, Call& call) const {
  const auto feed = nb::isinstance<nb::dict>(input_feed)
                        ? nb::borrow<nb::dict>(input_feed)
                        : nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(input_feed));
  const std::span<const ValueInfo> inputs = runner_.model().inputs();
  for (const auto& [name, object] : feed) {
    const size_t position = position_of(name, input_positions_, "input");
    const auto refuse = [&](ErrorCode code, const std::string& reason) {
      throw Error(code, "input \"" + inputs[position].name + "\": " + reason);
    };
    try {
      call.inputs[position] = from_python(object, inputs[position].type, call.keep_alive);
    } catch (const Error& error) {
      refuse(error.code_or(ErrorCode::invalid_argument), error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      refuse(ErrorCode::invalid_argument, text_from_python(error.value()));
    }
  }
}

void ObjectRunner::compute(Call& call, CallOptions* given) {
  RunOptions options{.outputs = call.wanted,
                     .cancel = given != nullptr ? &given->terminate : nullptr};
  if (PyThread_get_thread_ident() == main_thread) options.should_stop = signal_handler_raised;
  const auto start = trace_ ? Trace::Clock::now() : Trace::Clock::time_point();
  try {
    const nb::gil_scoped_release release;
    runner_.run(call.inputs, call.outputs, options);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
  if (trace_) trace_->add_session_event("model_run", start);
}

nb::list ObjectRunner::collect(Call& call) {
  nb::list results;
  if (call.wanted.empty()) {
    for (Value& output : call.outputs) results.append(to_python(output));
    return results;
  }
  for (auto position = call.wanted.begin(); position != call.wanted.end(); ++position) {
    // A name may repeat, and to_python() may have taken its value.
    Value& output = call.outputs[*position];
    const auto first =
        output.has_value() ? position : std::find(call.wanted.begin(), position, *position);
    results.append(first == position ? to_python(output) : results[first - call.wanted.begin()]);
  }
  return results;
}

// A call that fails is dropped, and with it all that it holds.
nb::list ObjectRunner::run_into(nb::handle output_names, nb::handle input_feed, nb::handle targets,
                                CallOptions* given) {
  std::unique_ptr<Call> call = idle_call();
  if (!output_names.is_none()) {
    for (const nb::handle name : output_names) {
      call->wanted.push_back(position_of(name, output_positions_, "output"));
    }
  }
  if (given != nullptr) read_inputs(given->added_inputs, *call);
  read_inputs(input_feed, *call);
  std::vector<size_t> directed;
  if (!targets.is_none()) {
    for (const auto& [name, array] : nb::cast<nb::dict>(targets)) {
      directed.push_back(position_of(name, output_positions_, "output"));
      call->outputs[directed.back()] = writable_view(array);
      call->keep_alive.push_back(nb::borrow(array));
    }
  }

  compute(*call, given);
  for (const size_t position : directed) call->outputs[position] = {};
  nb::list results = collect(*call);
  for (Value& input : call->inputs) input = {};
  call->wanted.clear();
  call->keep_alive.clear();
  idle_calls_.push_back(std::move(call));
  return results;
}

}  // namespace onnxrun::python
