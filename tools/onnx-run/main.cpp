#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "commands/commands.hpp"
#include "formats/wav.hpp"
#include "onnxrun/model.hpp"
#include "system.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

// Takes one value each time it appears. As a list option, CLI11 would split "[1,2]".
CLI::Option* add_repeated(CLI::App& app, const char* name, const char* value, const char* help,
                          const std::function<void(const std::string&)>& add) {
  const CLI::callback_t add_all = [add](const CLI::results_t& texts) {
    for (const std::string& text : texts) add(text);
    return true;
  };
  return app.add_option(name, add_all, help)->take_all()->type_name(value);
}

// Parses NAME=2x3, where the name may be left out.
std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text) {
  const size_t equals = text.rfind('=');
  std::vector<int64_t> sizes;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + (equals + 1); at < end; ++at) {
    const auto parsed = std::from_chars(at, end, sizes.emplace_back());
    at = parsed.ptr;
    if (parsed.ec != std::errc() || sizes.back() < 0 || std::strchr("x,", *at) == nullptr) {
      throw UsageError(fmt::format("\"{}\" is not like batch=8 or image=1x3x224x224", text));
    }
  }
  return {equals == text.npos ? "" : text.substr(0, equals), sizes};
}

CLI::Validator at_least_zero() {
  const auto check = [](const std::string& text) {
    return std::strtod(text.c_str(), nullptr) >= 0 ? "" : text + " is not zero or more";
  };
  return {check, ""};
}

template <class T>
CLI::Option* add_value(CLI::App& app, const char* name, const char* value, T& target,
                       const char* help) {
  return app.add_option(name, target, help)->type_name(value);
}

// Parses 0.5, 1/255 or 0.485,0.456,0.406.
std::vector<double> numbers_of(const std::string& text, bool may_be_zero) {
  std::vector<double> numbers;
  for (const char* at = text.c_str();; ++at) {
    char* end = nullptr;
    double number = std::strtod(at, &end);
    if (end != at && *end == '/') number /= std::strtod(end + 1, &end);
    if (end == at || (*end != ',' && *end != '\0') || !std::isfinite(number)) {
      throw UsageError(fmt::format("\"{}\" is not like 0.5, 1/255 or 0.485,0.456,0.406", text));
    }
    if (number == 0 && !may_be_zero) throw UsageError("--scale and --std cannot be 0");
    numbers.push_back(number);
    at = end;
    if (*at == '\0') return numbers;
  }
}

// `choices` is like "exact|fast".
CLI::Option* add_choice(CLI::App& app, const char* name, const char* choices, std::string& target,
                        const char* help) {
  return add_value(app, name, choices, target, help)
      ->transform(
          CLI::IsMember(CLI::detail::split(choices, '|'), CLI::ignore_case).description(""));
}

template <class T>
CLI::Option* add_count(CLI::App& app, const char* name, const char* value, T& target, int64_t least,
                       int64_t most, const char* help) {
  return add_value(app, name, value, target, help)->check(CLI::Range(least, most).description(""));
}

void add_image_options(CLI::App& app, ImageOptions& image) {
  app.option_defaults()->group(
      "Images, where a level of 0 to 255 becomes (level * scale - mean) / std");
  add_repeated(app, "--scale", "S", "Default: 1/255 for floats, and 1 for integers",
               [&](const std::string& text) {
                 const std::vector<double> numbers = numbers_of(text, /*may_be_zero=*/false);
                 if (numbers.size() != 1) throw UsageError("--scale takes one number");
                 image.scale = numbers[0];
               });
  add_repeated(app, "--mean", "M[,M,M]",
               "For all channels or each, in the tensor's order (default 0)",
               [&](const std::string& text) { image.mean = numbers_of(text, true); });
  add_repeated(app, "--std", "D[,D,D]", "Likewise (default 1)",
               [&](const std::string& text) { image.deviation = numbers_of(text, false); });
  add_choice(app, "--channels", "rgb|bgr|grey", image.channels,
             "Default: rgb, or grey for one channel");
  add_choice(app, "--layout", "nchw|nhwc", image.layout, "Where the shape does not tell");
  auto* fit = add_choice(app, "--fit", "stretch|crop|letterbox", image.fit,
                         "For an input of other proportions (default stretch)");
  add_count(app, "--resize", "N", image.resize, 1, 1 << 16,
            "Make the shorter side so long, and then crop the centre")
      ->excludes(fit);
  add_choice(app, "--interpolation", "bilinear|bicubic", image.interpolation, "Default: bilinear");
  add_count(app, "--pad", "LEVEL", image.pad, 0, 255, "The grey around a letterbox (default 0)");
}

void add_sound_options(CLI::App& app, SoundOptions& sound) {
  app.option_defaults()->group("Sounds");
  add_count(app, "--rate", "HZ", sound.rate, 1, SoundOptions::kHighestRate,
            "The model's sample rate, to convert to and to save with");
  add_count(app, "--frame", "N", sound.frame, 1, kMostSamples, "Stream so many samples at a time");
  add_count(app, "--context", "N", sound.context, 0, kMostSamples,
            "Repeat so many earlier samples before each frame");
}

void add_input_options(CLI::App& app, InputOptions& inputs) {
  app.option_defaults()->group("Inputs (generated if none is given)");
  add_repeated(app, "-i,--input", "[NAME=]VALUE",
               "A .npy, .npz, .pb, .json, .jpg, .png or .wav file, or inline JSON",
               [&](const std::string& text) { inputs.given.push_back(text); });
  add_value(app, "--data", "DIR", inputs.data_folder, "A folder of input_N.pb files");
  app.add_flag("--fill", inputs.fill, "Generate the inputs that are not given");
  add_repeated(app, "--dim", "NAME=N", "The size of a free dimension (default 1)",
               [&](const std::string& text) {
                 const auto [name, sizes] = named_sizes(text);
                 if (name.empty() || sizes.size() != 1) throw UsageError("--dim takes NAME=N");
                 inputs.dims.emplace_back(name, sizes[0]);
               });
  add_repeated(app, "--shape", "INPUT=1x3x4", "The shape of a generated input, an image or a sound",
               [&](const std::string& text) { inputs.shapes.push_back(named_sizes(text)); });
  add_value(app, "--seed", "N", inputs.seed, "For generated inputs (default 0)");
  add_image_options(app, inputs.image);
  add_sound_options(app, inputs.sound);
}

void add_run_options(CLI::App& app, RunOptions& run) {
  app.option_defaults()->group("Running");
  add_value(app, "--threads", "N", run.threads, "Default: every CPU this process may use")
      ->check(CLI::Range(0, 1024).description(""));
  app.add_flag("--no-optimize", run.no_optimize, "Run the graph as it is written");
  add_value(app, "--max-memory", "SIZE", run.max_memory, "Limit the memory of a run, such as 512M")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->transform(at_least_zero());
  add_value(app, "--timeout", "SECONDS", run.timeout, "Stop a run that takes longer")
      ->check(at_least_zero());
  add_choice(app, "--precision", "exact|fast", run.precision,
             "fast lets products round as float16 would");
  add_value(app, "--cache", "DIR", run.cache, "Keep packed weights here, for later loads to map");
  app.add_flag("-v,--verbose", run.verbose, "Say what is being done");
}

void add_tolerances(CLI::App& app, Options& options, const char* absolute_help) {
  add_value(app, "--rtol", "R", options.rtol, "Relative tolerance (default 1e-3)")
      ->check(at_least_zero());
  add_value(app, "--atol", "A", options.atol, absolute_help)->check(at_least_zero());
}

void declare_run(CLI::App& app, Options& options) {
  app.set_version_flag("--version", fmt::format("onnx-run {}", version()), "Print the version");
  add_input_options(app, options.inputs);
  auto* state = add_repeated(
      app, "--state", "OUT=IN", "Stream a sound, and feed this output back as this input",
      [&](const std::string& text) {
        const size_t equals = text.find('=');
        if (equals == text.npos) throw UsageError("--state takes OUTPUT=INPUT");
        options.run.state.push_back({text.substr(0, equals), text.substr(equals + 1)});
      });
  app.option_defaults()->group("Outputs (printed by default)");
  auto* output =
      add_repeated(app, "-o,--output", "NAME", "Any value of the graph, instead of its outputs",
                   [&](const std::string& name) { options.outputs.push_back(name); });
  auto* json = app.add_flag("--json", options.json, "Print every element, as JSON");
  auto* save = add_value(app, "--save", "DIR|FILE", options.save,
                         "Write the outputs to a folder, or a .npz, .png or .wav file");
  add_choice(app, "--format", "npy|pb", options.format, "Of the files in DIR (default npy)")
      ->needs(save);
  auto* top = add_count(app, "--top", "N", options.top, 1, INT32_MAX, "Print the best classes");
  auto* labels =
      add_value(app, "--labels", "FILE", options.labels, "Their names: a line each, or .json");
  add_value(app, "--expect", "FILE.npz", options.expect, "Find where the values part from these")
      ->excludes(json, save, output, state, top, labels);
  add_tolerances(app, options, "Absolute tolerance (default 1e-5)");
  add_run_options(app, options.run);
}

void declare_compare(CLI::App& app, Options& options) {
  add_tolerances(app, options, "Absolute tolerance (default 1e-5)");
  add_input_options(app, options.inputs);
  add_run_options(app, options.run);
}

void declare_test(CLI::App& app, Options& options) {
  add_value(app, "--filter", "REGEX", options.filter, "Only the cases whose name matches");
  add_value(app, "--exclude", "REGEX", options.exclude, "Not the cases whose name matches");
  add_tolerances(app, options, "Absolute tolerance (default 1e-7)");
  add_value(app, "--junit", "FILE", options.junit, "Write a JUnit XML report");
  add_run_options(app, options.run);
}

void declare_bench(CLI::App& app, Options& options) {
  add_value(app, "--seconds", "S", options.seconds, "How long to measure (default 1)")
      ->check(at_least_zero());
  app.add_flag("--profile", options.profile, "Show the time by operator and by node");
  add_value(app, "--trace", "FILE", options.trace, "Write one run's timeline, for Perfetto");
  app.add_flag("--json", options.json, "Print the figures as JSON");
  add_input_options(app, options.inputs);
  add_run_options(app, options.run);
}

void declare_inspect(CLI::App& app, Options& options) {
  app.add_flag("--optimized", options.optimized, "Show the graph that really runs");
  auto* dot = app.add_flag("--dot", options.dot, "Print the graph for Graphviz");
  app.add_flag("--json", options.json, "Print everything, as JSON")->excludes(dot);
}

void declare_ops(CLI::App& app, Options& options) {
  app.add_flag("--json", options.json, "Print the list as JSON");
}

struct Command {
  std::string_view name;
  /// What the other arguments are: "MODEL" for one, "PATH..." for several, in brackets if optional.
  std::string_view operands;
  std::string_view purpose;
  void (*declare)(CLI::App&, Options&);
  bool (*execute)(const Options&);
  std::string_view examples;
};

constexpr Command kCommands[] = {
    {"", "MODEL", "Run an ONNX model; \"-\" is standard input", declare_run, run_command, R"(
  onnx-run model.onnx --dim batch=8
  onnx-run model.onnx -i 'x=[[1,2],[3,4]]' --json
  onnx-run model.onnx -i image=cat.npy --save results.npz
  onnx-run model.onnx -i inputs.npz --output /encoder/Add_output_0
  onnx-run model.onnx -i inputs.npz --expect reference.npz
  onnx-run resnet.onnx -i cat.jpg --fit crop --mean 0.5 --std 0.5 --top 5 --labels classes.txt
  onnx-run denoise.onnx -i noisy.wav --rate 16000 --frame 256 --state next=state --save clean.wav)"},
    {"compare", "MODEL", "Find where optimising, or --precision fast, changes the results",
     declare_compare, compare_command, R"(
  onnx-run compare model.onnx -i inputs.npz
  onnx-run compare model.onnx -i cat.jpg --precision fast --atol 0.01)"},
    {"test", "PATH...", "Run the test cases in and under folders", declare_test, test_command, R"(
  onnx-run test cases
  onnx-run test cases --filter 'conv|pool' --exclude expanded --junit report.xml)"},
    {"bench", "MODEL", "Time a model", declare_bench, bench_command, R"(
  onnx-run bench model.onnx --threads 1 --seconds 5
  onnx-run bench model.onnx --shape image=1x3x224x224 --profile)"},
    {"inspect", "MODEL", "Describe a model, even one that cannot run", declare_inspect,
     inspect_command, R"(
  onnx-run inspect model.onnx
  onnx-run inspect model.onnx --optimized --dot | dot -Tsvg > graph.svg)"},
    {"ops", "[MODEL...]", "List the operators there are, or that models need", declare_ops,
     ops_command, R"sh(
  onnx-run ops
  cmake -S . -B small -DONNXRUN_OPS="$(onnx-run ops a.onnx b.onnx)")sh"},
};

std::string invocation(const Command& command) {
  return fmt::format("onnx-run{}{}", command.name.empty() ? "" : " ", command.name);
}

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(const Command& command) : command_(command) { column_width(29); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    std::string usage;
    for (const Command& command : kCommands) {
      if (!command_.name.empty() && &command != &command_) continue;
      usage +=
          fmt::format("  {:<27}{}\n", fmt::format("{} {}", invocation(command), command.operands),
                      command.purpose);
    }
    return "Usage:\n" + usage;
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }

 private:
  const Command& command_;
};

// Sorts what the parser left over into operands and mistakes.
std::vector<std::string> operands_of(const CLI::App& app, const Command& command) {
  std::vector<std::string> operands;
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (options_ended || word == "-" || !word.starts_with('-')) {
      operands.push_back(word);
    } else if (word == "--") {
      options_ended = true;
    } else {
      const auto known =
          texts_of(app.get_options(), [](auto* option) { return option->get_name(); });
      throw UsageError(fmt::format("unknown option {}{}", word,
                                   suggestion(word.substr(0, word.find('=')), known)));
    }
  }
  if (operands.empty() && !command.operands.starts_with('[')) {
    throw UsageError(fmt::format("expected {} {}", invocation(command), command.operands));
  }
  std::error_code unreadable;
  if (command.name.empty() && !std::filesystem::exists(operands[0], unreadable)) {
    std::vector<std::string> known;
    for (const Command& other : kCommands) known.emplace_back(other.name);
    if (const std::string hint = suggestion(operands[0], known);
        !hint.empty() && operands[0] != "-") {
      throw UsageError(fmt::format("there is no file or command \"{}\"{}", operands[0], hint));
    }
  }
  if (operands.size() > 1 && command.operands == "MODEL") {
    throw UsageError(
        fmt::format("expected one model, but got \"{}\"", joined(operands, "\" and \"")));
  }
  return operands;
}

bool execute(const Command& command, std::span<char*> arguments) {
  CLI::App app("", invocation(command));
  Options options;
  app.allow_extras();
  app.set_help_flag("-h,--help", "Print this help");
  app.formatter(std::make_shared<HelpFormatter>(command));
  app.footer(fmt::format("Examples:{}", command.examples));
  command.declare(app, options);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help) == 0;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  options.paths = operands_of(app, command);
  return command.execute(options);
}

int run(std::span<char*> arguments) {
  const Command* command = kCommands;
  for (const Command& named : std::span(kCommands).subspan(1)) {
    if (!arguments.empty() && named.name == arguments[0]) command = &named;
  }
  try {
    const bool succeeded = execute(*command, arguments.subspan(command == kCommands ? 0 : 1));
    if (std::fflush(stdout) != 0) refuse("cannot write the results: {}", std::strerror(errno));
    return succeeded ? 0 : 1;
  } catch (const UsageError& error) {
    tell("error", fmt::format("{}\nSee `{} --help`.", error.what(), invocation(*command)));
    return 2;
  } catch (const std::bad_alloc&) {
    tell("error", "out of memory");
  } catch (const std::exception& error) {
    tell("error", error.what());
  }
  return 1;
}

}  // namespace
}  // namespace onnxrun::cli

int main(int argc, char** argv) {
  onnxrun::cli::prepare_process();
  return onnxrun::cli::run(std::span(argv, argc).subspan(1));
}
