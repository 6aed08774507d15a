#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "onnxrun/model.hpp"
#include "proto/wire.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {

/// Finds the bytes of tensors that are stored beside a model, and nowhere else.
class ExternalData {
 public:
  /// Refuses every tensor.
  ExternalData() = default;
  /// `model` is the model's file, or empty if it came from memory.
  ExternalData(std::filesystem::path folder, std::filesystem::path model,
               const LoadOptions& options)
      : folder_(std::move(folder)),
        model_(std::move(model)),
        in_memory_(options.external_files),
        reader_(options.external_reader) {}

  struct Found {
    std::shared_ptr<const MappedFile> file;
    Bytes bytes;
  };
  /// `size` is what the tensor's type and shape call for.
  Found find(const pb::TensorProto& tensor, size_t size);

  /// If so, read() serves in place of find().
  bool has_reader() const { return reader_ != nullptr; }
  void read(const pb::TensorProto& tensor, std::span<std::byte> target) const;

 private:
  std::filesystem::path locate(const std::string& location) const;
  Found open(const std::string& location);

  std::filesystem::path folder_;
  std::filesystem::path model_;
  std::span<const ExternalFile> in_memory_;
  ExternalReader reader_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace onnxrun
