
#include <algorithm>
#include <cmath>
#include <fstream>

#include "commands/commands.hpp"
#include "commands/profile.hpp"
#include "formats/files.hpp"
#include "formats/json.hpp"
#include "inputs.hpp"
#include "model_file.hpp"
#include "stopwatch.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

// In seconds.
struct Timings {
  double quantile(double share) const {
    return runs[std::lround(share * static_cast<double>(runs.size() - 1))];
  }

  double load = 0;
  double first_run = 0;
  /// Sorted.
  std::vector<float> runs;
  double peak_bytes = 0;
};

std::vector<float> time_runs(Session& session, const Inputs& inputs, std::span<Value> outputs,
                             double seconds) {
  constexpr size_t kFewestRuns = 3;
  constexpr size_t kMostRuns = 1'000'000;
  std::vector<float> runs;
  Stopwatch stopwatch;
  while (runs.size() < kFewestRuns || (seconds > 0 && runs.size() < kMostRuns)) {
    inputs.feed(session, outputs);
    seconds -= runs.emplace_back(stopwatch.lap());
  }
  std::ranges::sort(runs);
  return runs;
}

// Not getrusage, whose figure starts from that of the program that launched this one.
double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

// Timing each node costs time itself, so this has a session of its own.
Profile profile_runs(const Model& model, const Inputs& inputs, const Options& options) {
  SessionOptions profiling = session_options(options.run);
  profiling.profile = true;
  Session session(model, profiling);
  std::vector<Value> outputs(model.outputs().size());
  inputs.feed(session, outputs);
  session.profile();
  const size_t runs = time_runs(session, inputs, outputs, options.seconds / 2).size();
  return {session.profile(), runs};
}

// One steady run in Chrome's trace format, which ui.perfetto.dev opens.
std::string trace_run(const Model& model, const Inputs& inputs, const Options& options) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  struct Event {
    NodeProfile node;
    Microseconds start;
    Microseconds elapsed;
  };
  std::vector<Event> events;
  std::chrono::steady_clock::time_point origin;
  SessionOptions tracing = session_options(options.run);
  tracing.profile = true;
  tracing.observer = [&](const NodeProfile& node, auto start, auto elapsed) {
    events.push_back({node, start - origin, elapsed});
  };
  Session session(model, tracing);
  std::vector<Value> outputs(model.outputs().size());
  inputs.feed(session, outputs);
  events.clear();
  origin = std::chrono::steady_clock::now();
  inputs.feed(session, outputs);

  const auto event_json = [](const Event& event) {
    return fmt::format(R"({{"name": {}, "ph": "X", "pid": 1, "tid": 1, "ts": {:.3f}, )"
                       R"("dur": {:.3f}, "args": {{"node": {}, "shapes": {}}}}})",
                       json_string(event.node.op), event.start.count(), event.elapsed.count(),
                       json_string(event.node.name), json_string(event.node.shapes));
  };
  return fmt::format("{{\"traceEvents\": {}}}\n", json_list(events, event_json));
}

void print_json(const Timings& timings, const std::optional<Profile>& profile) {
  fmt::print(
      R"({{"load_us": {:.3f}, "first_run_us": {:.3f}, "median_us": {:.3f}, "min_us": {:.3f}, )"
      R"("p99_us": {:.3f}, "runs": {}, "peak_bytes": {:.0f}, "simd": "{}"{}}})"
      "\n",
      timings.load * 1e6, timings.first_run * 1e6, timings.quantile(0.5) * 1e6,
      timings.quantile(0) * 1e6, timings.quantile(0.99) * 1e6, timings.runs.size(),
      timings.peak_bytes, simd_target(), profile ? ", " + profile->json_members() : "");
}

void print_text(const Timings& timings) {
  print_table("<><",
              {{"load", duration_text(timings.load)},
               {"first run", duration_text(timings.first_run)},
               {"median", duration_text(timings.quantile(0.5)),
                fmt::format("of {} on {}", counted(timings.runs.size(), "run"), simd_target())},
               {"fastest", duration_text(timings.quantile(0))},
               {"p99", duration_text(timings.quantile(0.99))},
               {"peak memory", size_text(timings.peak_bytes)}});
}

}  // namespace

bool bench_command(const Options& options) {
  Timings timings;
  Stopwatch stopwatch;
  const Model model = ModelFile(options.paths[0], options.run).load();
  std::optional<Session> session(std::in_place, model, session_options(options.run));
  timings.load = stopwatch.lap();

  const Inputs inputs(model, options);
  std::vector<Value> outputs(model.outputs().size());
  stopwatch.lap();
  inputs.feed(*session, outputs);
  timings.first_run = stopwatch.lap();
  timings.runs = time_runs(*session, inputs, outputs, options.seconds / (options.profile ? 2 : 1));
  timings.peak_bytes = peak_resident_bytes();
  session.reset();

  if (!options.trace.empty()) write_file(options.trace, {trace_run(model, inputs, options)});
  std::optional<Profile> profile;
  if (options.profile) profile = profile_runs(model, inputs, options);
  if (options.json) {
    print_json(timings, profile);
  } else {
    print_text(timings);
    if (profile) profile->print(options.run.verbose);
  }
  return true;
}

}  // namespace onnxrun::cli
