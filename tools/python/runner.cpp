#include "runner.hpp"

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
  throw Error("the model has no " + kind + " \"" + text_from_python(name) + "\"; its " + kind +
              "s are " + text_from_python(positions.keys()));
}

SessionOptions with_cancel(SessionOptions options, const std::atomic<bool>& flag) {
  options.cancel = &flag;
  return options;
}

}  // namespace

class Runner::Lease {
 public:
  Lease(Lane& lane, Terminator* terminator) : lane_(lane), terminator_(terminator) {
    if (terminator != nullptr) terminator->running.push_back(&lane.cancel);
    lane.cancel.store(terminator != nullptr && terminator->is_set, std::memory_order_relaxed);
    lane.busy = true;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (terminator_ != nullptr) std::erase(terminator_->running, &lane_.cancel);
    for (Value& input : lane_.inputs) input = {};
    lane_.keep_alive.clear();
    lane_.busy = false;
  }

 private:
  Lane& lane_;
  Terminator* terminator_;
};

Runner::Lane::Lane(const Model& model, SessionOptions options)
    : session(model, with_cancel(std::move(options), cancel)),
      inputs(model.inputs().size()),
      outputs(model.outputs().size()) {}

Runner::Runner(Model model, const SessionOptions& options)
    : model_(std::move(model)),
      options_(options),
      input_positions_(positions_of(model_.inputs())),
      output_positions_(positions_of(model_.outputs())) {
  lanes_.push_back(std::make_unique<Lane>(model_, options_));
}

Runner::Lane& Runner::idle_lane() {
  for (const auto& lane : lanes_) {
    if (!lane->busy) return *lane;
  }
  if (!options_.state.empty()) throw Error("a session with state takes one caller at a time");
  // Concurrent callers fill the cores already; more workers would only contend with them.
  SessionOptions options = options_;
  options.threads = 1;
  return *lanes_.emplace_back(std::make_unique<Lane>(model_, options));
}

void Runner::read_inputs(nb::handle input_feed, Lane& lane) const {
  const auto feed = nb::isinstance<nb::dict>(input_feed)
                        ? nb::borrow<nb::dict>(input_feed)
                        : nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(input_feed));
  for (const auto& [name, object] : feed) {
    const size_t position = position_of(name, input_positions_, "input");
    const ValueInfo& input = model_.inputs()[position];
    try {
      lane.inputs[position] = from_python(object, input.type, lane.keep_alive);
    } catch (const Error& error) {
      throw Error("input \"" + input.name + "\": " + error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw Error("input \"" + input.name + "\": " + text_from_python(error.value()));
    }
  }
}

nb::list Runner::collect(nb::handle output_names, Lane& lane) const {
  nb::list results;
  if (output_names.is_none() || nb::len(output_names) == 0) {
    for (Value& output : lane.outputs) results.append(to_python(output));
    return results;
  }
  // A name may repeat, and to_python() may take its value.
  std::vector<nb::object> converted(lane.outputs.size());
  for (const nb::handle name : output_names) {
    const size_t position = position_of(name, output_positions_, "output");
    if (!converted[position]) converted[position] = to_python(lane.outputs[position]);
    results.append(converted[position]);
  }
  return results;
}

nb::list Runner::run(nb::handle output_names, nb::handle input_feed, Terminator* terminator) {
  Lane& lane = idle_lane();
  const Lease lease(lane, terminator);
  read_inputs(input_feed, lane);
  {
    const nb::gil_scoped_release release;
    lane.session.run(lane.inputs, lane.outputs);
  }
  return collect(output_names, lane);
}

void Runner::reset_state() { idle_lane().session.reset_state(); }

std::vector<NodeProfile> Runner::profile() {
  std::vector<NodeProfile> nodes;
  for (const auto& lane : lanes_) {
    if (!lane->busy) std::ranges::move(lane->session.profile(), std::back_inserter(nodes));
  }
  return nodes;
}

}  // namespace onnxrun::python
