#include "onnxrun/map_file.hpp"

#include "runtime/base/system.hpp"

namespace onnxrun {

Tensor map_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::span<const std::byte> bytes = file->bytes();
  return Tensor::view(DType::uint8, {static_cast<int64_t>(bytes.size())}, bytes.data(), file);
}

}  // namespace onnxrun
