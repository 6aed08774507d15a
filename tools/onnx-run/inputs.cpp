#include "inputs.hpp"

#include <algorithm>

#include "formats/files.hpp"
#include "model_file.hpp"
#include "text.hpp"
#include "values/declared.hpp"
#include "values/elements.hpp"
#include "values/generate.hpp"
#include "watchdog.hpp"

namespace onnxrun::cli {
namespace {

// Copies one frame's result into a tensor that holds those of all.
void stack(const Value& result, size_t frame, size_t frames, std::string_view name, Value& all) {
  if (!result.is_tensor() || result.dtype() == DType::string) {
    refuse("output \"{}\" is {}, which cannot be joined over frames", name, describe(result));
  }
  Shape shape = result.shape();
  shape.insert(0, static_cast<int64_t>(frames));
  if (!all.has_value()) all = Tensor::zeros(result.dtype(), shape);
  if (all.shape() != shape) {
    refuse("output \"{}\" changes its shape in frame {}; choose others with --output", name, frame);
  }
  const std::span<const std::byte> bytes = bytes_of(result.tensor());
  std::ranges::copy(bytes, all.tensor().bytes() + frame * bytes.size());
}

}  // namespace

Inputs::Inputs(const Model& model, const Options& options)
    : options_(options),
      declared_(model.inputs()),
      values_(declared_.size()),
      given_(declared_.size()) {
  for (const StatePair& pair : options.run.state) {
    index_of_input(declared_, pair.input);
    if (!model.output_position(pair.output)) {
      refuse_name("output", pair.output, texts_of(model.outputs(), &ValueInfo::name));
    }
  }
  Given given = read_given(declared_, options);
  image_channels_ = given.image_channels;
  const std::string saved = extension_of(options.save);
  if (options.inputs.image != ImageOptions() && image_channels_ == 0 && saved != ".png") {
    throw UsageError("there are options for an image, but no image is given or saved");
  }
  const SoundOptions for_saving{.rate = saved == ".wav" ? options.inputs.sound.rate : 0};
  if (given.sounds.empty() && options.inputs.sound != for_saving) {
    throw UsageError("there are options for a sound, but no .wav file is given");
  }
  for (const NamedValue& named : given.values) add(named);
  if (!given.sounds.empty()) {
    add_sounds(std::move(given.sounds), stated_rate(model, options.inputs.sound));
  }
  generate_missing();
}

void Inputs::add_sounds(std::vector<GivenSound> sounds, int64_t rate) {
  const auto rate_input = std::ranges::find_if(declared_, takes_sample_rate);
  const size_t position = rate_input - declared_.begin();
  const bool has_rate_input = rate_input != declared_.end();
  if (has_rate_input && has_real_numbers(values_[position]) &&
      values_[position].tensor().size() == 1) {
    const double given = as_float64(values_[position].tensor()).data<double>()[0];
    if (rate == 0 && given >= 1 && given <= SoundOptions::kHighestRate)
      rate = static_cast<int64_t>(given);
  }
  for (GivenSound& given : sounds) {
    const size_t index = index_of_input(declared_, given.input);
    recordings_.emplace_back(index, concerning(given.path, [&] {
                               return Recording(given.path, std::move(given.sound), rate,
                                                declared_[index], options_);
                             }));
    add({given.input, recordings_.back().second.frame(0)});
    rate = recordings_.back().second.rate();
  }
  if (has_rate_input && !given_[position]) {
    const Shape shape = Shape::filled(axes_of(rate_input->type).size(), 1);
    add({rate_input->name, converted(Tensor::of({rate}, shape), number_type(*rate_input))});
    tell("note", fmt::format("set {} to {}", input_label(*rate_input), rate));
  }
}

bool Inputs::is_state(const ValueInfo& input) const {
  return std::ranges::count(options_.run.state, input.name, &StatePair::input) > 0;
}

bool Inputs::is_streamed() const {
  return !recordings_.empty() && (options_.inputs.sound.frame > 0 || !options_.run.state.empty());
}

void Inputs::add(const NamedValue& named) {
  const size_t index = index_of_input(declared_, named.name);
  if (given_[index]) refuse("{} is given twice", input_label(declared_[index]));
  values_[index] = fitted(named.value, declared_[index]);
  given_[index] = true;
}

void Inputs::generate_missing() {
  const bool some_given = std::ranges::count(given_, true) > 0;
  Generator generator(declared_, values_, options_);
  std::vector<std::string> generated;
  for (size_t i = 0; i < declared_.size(); ++i) {
    const ValueInfo& input = declared_[i];
    if (given_[i] || input.has_default || is_state(input)) continue;
    if (some_given && !options_.inputs.fill) {
      if (input.type.kind == ValueType::Kind::optional) continue;
      refuse("{} ({}) is not given; give it with -i, or have it generated with --fill",
             input_label(input), describe(input.type));
    }
    values_[i] = generator.generate(input);
    generated.push_back(fmt::format("{} as {}", input.name, describe(values_[i])));
  }
  if (generated.empty()) return;
  constexpr size_t kMostListed = 6;
  if (const size_t count = generated.size(); count > kMostListed) {
    generated.resize(kMostListed);
    generated.back() = fmt::format("and {} more", count - kMostListed + 1);
  }
  tell("note", fmt::format("generated {} (seed {})", joined(generated), options_.inputs.seed));
  guesses_ = joined(generator.guesses());
}

void Inputs::feed(Session& session, std::span<const Value> inputs, std::span<Value> outputs) const {
  try {
    session.run(inputs, outputs);
  } catch (const Error& error) {
    if (guesses_.empty()) throw;
    refuse("{}\nThese sizes were guessed: {}. Set them with --dim NAME=N or --shape INPUT=1x3x4.",
           error.what(), guesses_);
  }
}

std::vector<Value> Inputs::stream(Session& session, std::span<const ValueInfo> outputs) const {
  size_t frames = 0;
  for (const auto& [index, recording] : recordings_)
    frames = std::max(frames, recording.frame_count());
  std::vector<Value> inputs = values_;
  std::vector<Value> results(outputs.size());
  std::vector<Value> stacked(outputs.size());
  for (size_t frame = 0; frame < frames; ++frame) {
    for (const auto& [index, recording] : recordings_) inputs[index] = recording.frame(frame);
    const Watchdog watchdog(options_.run.timeout);
    concerning(fmt::format("frame {}", frame), [&] { feed(session, inputs, results); });
    // A state that is given only begins the stream.
    for (const StatePair& pair : options_.run.state)
      inputs[index_of_input(declared_, pair.input)] = {};
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].has_value()) stack(results[i], frame, frames, outputs[i].name, stacked[i]);
    }
  }
  return stacked;
}

std::vector<NamedValue> Inputs::run(const Model& model) const {
  Session session(model, session_options(options_.run));
  std::vector<Value> values(model.outputs().size());
  if (is_streamed()) {
    values = stream(session, model.outputs());
  } else {
    const Watchdog watchdog(options_.run.timeout);
    feed(session, values);
  }
  std::vector<NamedValue> outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    if (std::ranges::count(options_.run.state, name, &StatePair::output) > 0) continue;
    outputs.push_back({name, std::move(values[i])});
  }
  return outputs;
}

}  // namespace onnxrun::cli
