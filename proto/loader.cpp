#include "proto/loader.hpp"

#include <algorithm>
#include <new>

#include "proto/graph_reader.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/memory_budget.hpp"
#include "runtime/base/paths.hpp"

namespace onnxrun {
namespace {

constexpr size_t kLargeFile = size_t{16} << 20;

// Names what people most often have in place of a model.
const char* diagnose(Bytes bytes, bool parsed) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min<size_t>(bytes.size(), 256));
  const std::string_view text =
      start.substr(std::min(start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), start.size()));
  if (bytes.empty()) return "is empty";
  if (text.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the model; fetch it with `git lfs pull`";
  }
  if (text.starts_with('<')) return "is an HTML page, not the model; download the raw file";
  if (start.starts_with("PK\3\4") || start.starts_with("\x80\2")) {
    return "is a zip archive or a PyTorch checkpoint, not an ONNX model; unpack it, or export it "
           "with torch.onnx.export";
  }
  if (start.starts_with("\x1F\x8B")) return "is compressed with gzip; unpack it first";
  if (start.size() >= 8 && start.substr(4, 4) == "ORTM") {
    return "is in ONNX Runtime's internal .ort format; use the original .onnx file";
  }
  if (parsed) return "is not an ONNX model: it has no graph";
  // Every writer begins with the IR version, which is field 1.
  if (start.starts_with('\x08')) {
    return "cannot be parsed: it is truncated, corrupt or nested too deeply; if it was downloaded, "
           "download it again";
  }
  return "is not an ONNX model";
}

Metadata read_metadata(const pb::ModelProto& model) {
  Metadata metadata{
      model.ir_version(), model.model_version(), model.producer_name(), model.producer_version(),
      model.domain(),     model.doc_string(),    model.graph().name(),  model.graph().doc_string()};
  for (const pb::OperatorSetIdProto& import : model.opset_import()) {
    metadata.opsets.emplace_back(import.domain() == "ai.onnx" ? "" : import.domain(),
                                 import.version());
  }
  for (const pb::StringStringEntryProto& entry : model.metadata_props()) {
    metadata.properties.emplace_back(entry.key(), entry.value());
  }
  return metadata;
}

void parse_and_use(const std::string& name, Bytes bytes,
                   const std::shared_ptr<const MappedFile>& file, ExternalData external,
                   const LoadOptions& options, FunctionRef<void(ParsedModel&)> use,
                   std::vector<std::string>* unreadable) {
  const auto budget = MemoryBudget::of(options.max_memory);
  const MemoryBudget::Scope charged(budget);
  const char* diagnosis = nullptr;
  try {
    std::optional<ParsedModel> parsed;
    {
      Wire wire;
      const pb::ModelProto* model = wire.parse<pb::ModelProto>(bytes);
      if (model != nullptr && model->has_graph()) {
        TensorDecoder tensors(wire, file, std::move(external), unreadable);
        parsed = read_graph(*model, tensors, options);
        parsed->metadata = read_metadata(*model);
        // Reading the tensors' headers may have mapped every page of a large file.
        if (file && bytes.size() > kLargeFile) MappedFile::evict(bytes);
      } else {
        diagnosis = diagnose(bytes, model != nullptr);
      }
    }
    if (parsed) return use(*parsed);
  } catch (const Error& error) {
    fail(error.code_or(ErrorCode::invalid_model), "{}: {}", name, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "{}: out of memory", name);
  }
  fail(ErrorCode::invalid_protobuf, "{} {}", name, diagnosis);
}

template <class Source>
std::shared_ptr<const CompiledModel> compile(const Source& source, const LoadOptions& options) {
  std::shared_ptr<const CompiledModel> compiled;
  with_parsed_model(source, options, [&](ParsedModel& parsed) {
    compiled = std::make_shared<CompiledModel>(std::move(parsed), options);
  });
  return compiled;
}

}  // namespace

void with_parsed_model(const std::filesystem::path& path, const LoadOptions& options,
                       FunctionRef<void(ParsedModel&)> use, std::vector<std::string>* unreadable) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::filesystem::path beside = path.has_parent_path() ? path.parent_path() : ".";
  const bool elsewhere = !options.external_data_folder.empty();
  parse_and_use(to_utf8(path), file->bytes(), file,
                {elsewhere ? options.external_data_folder : beside, path, options}, options, use,
                unreadable);
}

void with_parsed_model(std::span<const std::byte> bytes, const LoadOptions& options,
                       FunctionRef<void(ParsedModel&)> use, std::vector<std::string>* unreadable) {
  parse_and_use("the model", bytes, nullptr, {options.external_data_folder, {}, options}, options,
                use, unreadable);
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return Model(compile(path, options));
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Model(compile(bytes, options));
}

}  // namespace onnxrun
