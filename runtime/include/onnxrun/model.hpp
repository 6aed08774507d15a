#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnxrun/custom_operator.hpp"
#include "onnxrun/value.hpp"

namespace onnxrun {

enum class LogLevel : uint8_t { debug, info, warning };
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

/// A log callback that writes messages of at least this level to standard error.
ONNXRUN_API LogCallback log_to_stderr(LogLevel level);

/// A size for the free axes of inputs and outputs that have this name.
struct DimensionOverride {
  std::string name;
  int64_t size = 0;
  /// Whether `name` is an axis's denotation, such as "DATA_BATCH", in any letter case.
  bool is_denotation = false;
};

/// The contents of a file of external data, under the location that the model gives it.
struct ExternalFile {
  std::string location;
  /// Needed only until the model is loaded.
  std::span<const std::byte> bytes;
};

/// Fills `target` from a file of external data, which need be neither on disk nor in memory. Throws
/// an Error if it cannot.
using ExternalReader =
    std::function<void(const std::string& location, uint64_t offset, std::span<std::byte> target)>;

enum class Precision : uint8_t {
  /// As the model says.
  exact,
  /// Products of float32 may round their operands about as float16 would, where that is faster.
  fast,
};

struct LoadOptions {
  /// Whether to rewrite the graph for speed.
  bool optimize = true;
  /// The values to compute, intermediates included. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  /// Where a model loaded from memory finds its external data. Empty means that it may have none.
  std::filesystem::path external_data_folder;
  /// These take precedence over the built-in operators.
  std::vector<CustomOperator> custom_operators;
  /// The library is silent unless this is set.
  LogCallback log;
  /// The most bytes that the model's tensors may take while it loads. 0 means the machine's memory.
  size_t max_memory = 0;
  /// Tensors that replace the main graph's initializers of the same name, type and shape, whose own
  /// data is then never read. Other names are ignored. A tensor is copied unless it owns its
  /// elements, which must then stay as they are.
  std::vector<NamedValue> initializers = {};
  /// Runs must then give these axes these sizes.
  std::vector<DimensionOverride> dimensions = {};
  /// These take precedence over files on disk.
  std::vector<ExternalFile> external_files = {};
  /// A folder in which packed weights are kept for later loads. Empty means the one that the
  /// environment variable ONNXRUN_CACHE names, or else none.
  std::filesystem::path cache = {};
  /// Empty means the one that the environment variable ONNXRUN_PRECISION names, or else exact.
  std::optional<Precision> precision = {};
  /// If set, all external data comes from here, a tensor at a time.
  ExternalReader external_reader = {};
};

/// An input or an output of a model.
struct ValueInfo {
  std::string name;
  ValueType type;
  /// True for an input that has an initializer, so that a run may leave it out.
  bool has_default = false;
};

struct Metadata {
  int64_t ir_version = 0;
  int64_t model_version = 0;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  /// The imported version of each domain. The default domain is "".
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::vector<std::pair<std::string, std::string>> properties;
};

struct CompiledModel;

/// A loaded, checked and optimised model. It is immutable and owns its bytes; copies are cheap and
/// may be used from any thread.
class ONNXRUN_API Model {
 public:
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// In the model's order, but with the inputs that have a default last.
  std::span<const ValueInfo> inputs() const;
  std::span<const ValueInfo> outputs() const;
  const Metadata& metadata() const;
  /// Where a name stands in inputs() or outputs(), if it does.
  std::optional<size_t> input_position(std::string_view name) const;
  std::optional<size_t> output_position(std::string_view name) const;

 private:
  friend class Session;
  explicit Model(std::shared_ptr<const CompiledModel> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<const CompiledModel> compiled_;
};

struct OperatorInfo {
  /// "" for the default domain.
  std::string domain;
  std::string name;
  /// The since-versions that have a kernel.
  std::vector<int> versions;
};

/// The operators in this build and in `custom`, sorted by domain and name.
ONNXRUN_API std::vector<OperatorInfo> supported_operators(
    std::span<const CustomOperator> custom = {});

/// The instruction set that kernels use here, such as "AVX2". The environment variable
/// ONNXRUN_SIMD may name a lesser one of simd_targets().
ONNXRUN_API std::string_view simd_target();
/// The instruction sets that both this build and this CPU have, best first.
ONNXRUN_API std::vector<std::string_view> simd_targets();
ONNXRUN_API std::string_view version();

/// From "exact" or "fast"; throws for anything else.
ONNXRUN_API Precision precision_named(std::string_view name);

}  // namespace onnxrun
