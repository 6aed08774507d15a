#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string_view>

#include "runtime/base/function_ref.hpp"
#include "runtime/weights/digest.hpp"

namespace onnxrun {

/// A folder with a file for each flat tensor, named by its key. Files are mapped, so processes
/// share their pages. A file appears whole, by a rename, and is never changed afterwards; one that
/// fails its checksum is replaced.
class DiskCache {
 public:
  /// Smaller tensors are not kept, since a mapping takes a whole page.
  static constexpr size_t kLeastBytes = 4096;

  /// `maker` describes all that tensors depend on besides their keys: the build and the CPU.
  DiskCache(const std::filesystem::path& folder, std::string_view maker);

  /// The tensor that `make` made for this key, now or in any earlier process.
  Tensor get(const Digest& key, FunctionRef<Tensor()> make);

  static bool is_mapped(const Tensor& tensor);
  /// Takes a tensor out of resident memory if it is mapped. It can still be read.
  static void evict(const Tensor& tensor);

  /// How many tensors were found, how many were written, and how many could not be.
  std::atomic<size_t> hits = 0;
  std::atomic<size_t> writes = 0;
  std::atomic<size_t> failed_writes = 0;

 private:
  std::filesystem::path path_of(const Digest& name) const;
  std::optional<Tensor> read(const Digest& name) const;
  bool write(const Digest& name, const Tensor& tensor) const;

  std::filesystem::path folder_;
  Digest maker_;
};

}  // namespace onnxrun
