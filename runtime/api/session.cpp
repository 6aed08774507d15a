#include "onnxrun/session.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/api/carried_state.hpp"
#include "runtime/api/compiled_model.hpp"
#include "runtime/base/memory_budget.hpp"
#include "runtime/executor/frame.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

bool matches(const Value& value, const ValueType& type) {
  const auto matches_element = [&](const Value& item) {
    return type.element.empty() || matches(item, type.element[0]);
  };
  switch (type.kind) {
    case ValueType::Kind::unknown: return value.has_value();
    case ValueType::Kind::optional: return !value.has_value() || matches_element(value);
    case ValueType::Kind::map:
      return value.kind() == Value::Kind::map && value.keys().dtype() == type.dtype &&
             (type.element.empty() || value.values().dtype() == type.element[0].dtype);
    case ValueType::Kind::sequence:
      // Exporters declare the shape of one item of a sequence whose items differ.
      return value.kind() == Value::Kind::sequence &&
             std::ranges::all_of(value.items(), [&](const Value& item) {
               const bool of_tensors = item.is_tensor() && !type.element.empty();
               return of_tensors ? item.dtype() == type.element[0].dtype : matches_element(item);
             });
    case ValueType::Kind::tensor: break;
  }
  if (!value.is_tensor() || value.dtype() != type.dtype) return false;
  return !type.shape ||
         std::ranges::equal(value.shape(), *type.shape, [](int64_t size, const Dimension& dim) {
           return dim.size < 0 || dim.size == size;
         });
}

// Callers often give [1] where a model declares a scalar.
bool stands_for_scalar(const Value& value, const ValueType& type) {
  return type.kind == ValueType::Kind::tensor && type.shape && type.shape->empty() &&
         value.is_tensor() && value.dtype() == type.dtype && value.tensor().size() == 1;
}

void require_output(size_t position, size_t outputs) {
  require(position < outputs, ErrorCode::invalid_argument,
          "the model has {} outputs, so there is no output {}", outputs, position);
}

// The memory of some tensors, sorted so that a model with many inputs need not try every pair.
class Footprint {
 public:
  explicit Footprint(size_t tensors) { ranges_.reserve(tensors); }

  void assign(std::span<const Value> values) {
    ranges_.clear();
    for (const Value& value : values) {
      if (value.is_tensor()) ranges_.push_back(range_of(value.tensor()));
    }
    std::ranges::sort(ranges_, {}, &Range::begin);
    for (size_t i = 1; i < ranges_.size(); ++i) {
      ranges_[i].end = std::max(ranges_[i].end, ranges_[i - 1].end);
    }
  }

  bool overlaps(const Tensor& tensor) const {
    const Range range = range_of(tensor);
    const auto after = std::ranges::lower_bound(ranges_, range.end, {}, &Range::begin);
    return after != ranges_.begin() && after[-1].end > range.begin;
  }

 private:
  struct Range {
    const std::byte* begin;
    const std::byte* end;
  };
  static Range range_of(const Tensor& tensor) {
    return {tensor.bytes(), tensor.bytes() + tensor.byte_size()};
  }

  std::vector<Range> ranges_;
};

}  // namespace

struct Session::State {
  State(std::shared_ptr<const CompiledModel> compiled, const SessionOptions& options,
        std::shared_ptr<MemoryBudget> memory)
      : model(std::move(compiled)),
        environment{model->operators.registry(),
                    model->weights,
                    Workspace(options.pool ? options.pool : make_thread_pool(options.threads)),
                    options.profile ? std::make_unique<Profile>() : nullptr,
                    options.observer,
                    {options.timeout, options.cancel}},
        budget(std::move(memory)),
        frame(model->graph, environment),
        carried(*model, options.state, environment),
        output_memory(model->outputs.size()),
        input_copies(model->inputs.size()),
        wanted(model->outputs.size(), true) {}

  Frame& frame_for(std::span<const Value> inputs) {
    const size_t required = std::min(inputs.size(), model->graph.inputs.size());
    if (std::ranges::none_of(inputs.subspan(required), &Value::has_value)) return frame;
    if (!overridable_frame) {
      overridable_frame.emplace(model->overridable_graph(), environment).select(wanted);
    }
    return *overridable_frame;
  }

  void select(std::span<const size_t> outputs) {
    if (std::ranges::equal(outputs, selection)) return;
    for (const size_t output : outputs) require_output(output, wanted.size());
    for (size_t output = 0; output < wanted.size(); ++output) {
      wanted[output] = outputs.empty() || carried.holds(output);
    }
    for (const size_t output : outputs) wanted[output] = true;
    selection.assign(outputs.begin(), outputs.end());
    frame.select(wanted);
    if (overridable_frame) overridable_frame->select(wanted);
  }

  // An input that shares memory with an output is copied, or the run would overwrite it early.
  const Value& kept_apart(size_t position, const Value& input) {
    if (!input.is_tensor() || !output_memory.overlaps(input.tensor())) return input;
    Value& copy = input_copies[position];
    const Tensor& source = input.tensor();
    if (!copy.is_tensor() || copy.dtype() != source.dtype() || copy.shape() != source.shape()) {
      copy = Tensor(source.dtype(), source.shape());
    }
    copy_elements(source.dtype(), source.bytes(), copy.tensor().bytes(), source.size());
    return copy;
  }

  // A caller may give one buffer, with room for all positions, as both the past and the present.
  bool is_updated_in_place(const Graph& graph, size_t position, const Value& input,
                           std::span<const Value> outputs) const {
    const auto found = environment.updated_caches.find({&graph, position});
    if (found == environment.updated_caches.end()) return false;
    const Value& output = outputs[found->second];
    return input.is_tensor() && output.is_tensor() && output.shape() == input.shape() &&
           output.tensor().bytes() == input.tensor().bytes();
  }

  void run(std::span<const Value> inputs, std::span<Value> outputs) {
    require(inputs.size() <= model->inputs.size(), ErrorCode::invalid_argument,
            "the model takes {} inputs, but got {}", model->inputs.size(), inputs.size());
    require(outputs.size() == model->outputs.size(), ErrorCode::invalid_argument,
            "the model has {} outputs, but got room for {}", model->outputs.size(), outputs.size());
    vacant_outputs.clear();
    inputs = carried.complete(inputs);
    Frame& chosen = frame_for(inputs);
    output_memory.assign(outputs);
    for (size_t position = 0; position < chosen.graph().inputs.size(); ++position) {
      const ValueInfo& info = model->inputs[position];
      const Value& given = position < inputs.size() ? inputs[position] : nothing;
      if (info.has_default && !given.has_value()) {
        chosen.bind(position, model->defaults[position - model->graph.inputs.size()]);
        continue;
      }
      if (!matches(given, info.type)) {
        if (stands_for_scalar(given, info.type)) {
          const Value scalar = kept_apart(position, given).tensor().reshaped({});
          chosen.bind(position, scalar);
          continue;
        }
        require(given.has_value(), ErrorCode::invalid_argument,
                "input \"{}\" is missing; the model takes {}", info.name, describe(info.type));
        fail(ErrorCode::invalid_argument, "input \"{}\" is {}, but the model takes {}", info.name,
             describe(given), describe(info.type));
      }
      const bool in_place = is_updated_in_place(chosen.graph(), position, given, outputs);
      if (in_place) input_copies[position] = nothing;
      chosen.bind(position, in_place ? given : kept_apart(position, given));
    }
    for (size_t position = 0; position < outputs.size(); ++position) {
      if (!outputs[position].has_value()) vacant_outputs.push_back(position);
      if (carried.claim(chosen, position)) {
        outputs[position] = nothing;
      } else if (wanted[position]) {
        chosen.direct(position, outputs[position]);
      }
    }
    try {
      chosen.run();
    } catch (...) {
      // Half-made results would count against max_memory while a Runner's caller waits for it.
      for (const size_t position : vacant_outputs) outputs[position] = nothing;
      throw;
    }
    carried.advance(chosen);
    environment.free_idle_memory();
  }

  std::shared_ptr<const CompiledModel> model;
  Environment environment;
  std::shared_ptr<MemoryBudget> budget;
  Frame frame;
  std::optional<Frame> overridable_frame;
  CarriedState carried;
  Footprint output_memory;
  std::vector<Value> input_copies;
  /// The last run's RunOptions::outputs, and for each output whether that has it computed.
  std::vector<size_t> selection;
  std::vector<bool> wanted;
  std::vector<size_t> vacant_outputs;
  const Value nothing;
};

std::shared_ptr<ThreadPool> make_thread_pool(int threads) {
  return std::make_shared<ThreadPool>(threads);
}

Session::Session(const Model& model, const SessionOptions& options)
    : Session(model, options, MemoryBudget::of(options.max_memory)) {}
Session::Session(const Model& model, const SessionOptions& options,
                 std::shared_ptr<MemoryBudget> budget)
    : state_(std::make_unique<State>(model.compiled_, options, std::move(budget))) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

void Session::run(std::span<const Value> inputs, std::span<Value> outputs,
                  const RunOptions& options) {
  const MemoryBudget::Scope charged(state_->budget);
  Interruption& interruption = state_->environment.interruption;
  const Interruption::Scope watched(&interruption);
  interruption.start_run(options.cancel, options.should_stop);
  try {
    state_->select(options.outputs);
    state_->run(inputs, outputs);
  } catch (const Error&) {
    // What a failed run took must not count against the next one.
    state_->environment.free_memory();
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::length_error&) {
    fail(ErrorCode::out_of_memory, "out of memory");
  }
}

Outputs Session::run(std::span<const NamedValue> inputs, const RunOptions& options) {
  const CompiledModel& model = *state_->model;
  std::vector<Value> ordered(model.graph.inputs.size());
  for (const NamedValue& input : inputs) {
    const auto found = model.input_positions.find(input.name);
    require(found != model.input_positions.end(), ErrorCode::invalid_argument,
            "the model has no input named \"{}\"", input.name);
    ordered.resize(std::max(ordered.size(), found->second + 1));
    require(!ordered[found->second].has_value(), ErrorCode::invalid_argument,
            "input \"{}\" is given twice", input.name);
    ordered[found->second] = input.value;
  }
  std::vector<Value> results(model.outputs.size());
  run(ordered, results, options);
  std::vector<NamedValue> named;
  named.reserve(results.size());
  for (size_t output = 0; output < results.size(); ++output) {
    named.push_back({model.outputs[output].name, std::move(results[output])});
  }
  return Outputs(std::move(named));
}

void Session::reset_state() { state_->carried.reset(); }

std::vector<NodeProfile> Session::profile() {
  require(state_->environment.profile != nullptr, "this Session was made without profiling");
  return std::exchange(*state_->environment.profile, {}).nodes;
}

const Value& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(values_, name, &NamedValue::name);
  require(found != values_.end(), ErrorCode::invalid_argument,
          "the model has no output named \"{}\"", name);
  return found->value;
}

const Value& Outputs::operator[](size_t index) const {
  require_output(index, size());
  return values_[index].value;
}

}  // namespace onnxrun
