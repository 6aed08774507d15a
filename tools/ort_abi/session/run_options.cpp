#include "session/options.hpp"
#include "table.hpp"

namespace onnxrun::ort_abi {

void define_run_options(OrtApi& api) {
  using Options = OrtRunOptions;
  define<&OrtApi::CreateRunOptions>(api, [](Options*& out) { out = new Options; });
  api.ReleaseRunOptions = destroy;
  define<&OrtApi::RunOptionsSetTerminate>(api, [](Options& options) { options.terminate = true; });
  define<&OrtApi::RunOptionsUnsetTerminate>(api,
                                            [](Options& options) { options.terminate = false; });

  define<&OrtApi::RunOptionsSetRunLogVerbosityLevel>(
      api, [](Options& options, int level) { options.log_verbosity = level; });
  define<&OrtApi::RunOptionsGetRunLogVerbosityLevel>(
      api, [](const Options& options, int& out) { out = options.log_verbosity; });
  define<&OrtApi::RunOptionsSetRunLogSeverityLevel>(
      api, [](Options& options, int level) { options.log_severity = level; });
  define<&OrtApi::RunOptionsGetRunLogSeverityLevel>(
      api, [](const Options& options, int& out) { out = options.log_severity; });
  define<&OrtApi::RunOptionsSetRunTag>(api, [](Options& options, const char* tag) {
    if (tag != nullptr) options.tag = tag;
  });
  define<&OrtApi::RunOptionsGetRunTag>(
      api, [](const Options& options, const char*& out) { out = options.tag.c_str(); });

  define<&OrtApi::AddRunConfigEntry>(
      api, [](Options& options, std::string_view key, std::string_view value) {
        set_entry(options.entries, key, value);
      });
  define<&OrtApi::GetRunConfigEntry>(api, [](const Options& options, std::string_view key) {
    return find_entry(options.entries, key);
  });
}

}  // namespace onnxrun::ort_abi
