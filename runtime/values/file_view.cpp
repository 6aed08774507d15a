#include "runtime/values/file_view.hpp"

#include <cstring>

namespace onnxrun {
namespace {

// Keeps the file mapped, and drops its pages as soon as they have served.
struct Lease {
  void evict(std::span<const std::byte> part) const {
    if (!file) return;
    // Reading one page may have mapped its neighbours again, up to a huge page's worth.
    constexpr size_t kReach = size_t{2} << 20;
    const std::span<const std::byte> whole = file->bytes();
    const size_t first = part.data() - whole.data();
    const size_t before = part.size() >= kReach / 32 ? std::min(first, kReach) : 0;
    MappedFile::evict(whole.subspan(first - before, before + part.size()));
  }
  void operator()(const void* /*data*/) const { evict(bytes); }

  std::shared_ptr<const MappedFile> file;
  std::span<const std::byte> bytes;
};

}  // namespace

Tensor make_file_view(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const MappedFile> file) {
  return Tensor::view(dtype, shape, bytes.data(), {bytes.data(), Lease{std::move(file), bytes}});
}

bool is_file_view(const Tensor& tensor) {
  return std::get_deleter<Lease>(tensor.owner()) != nullptr;
}

void evict_from_memory(const Tensor& tensor, std::span<const std::byte> part) {
  if (const Lease* lease = std::get_deleter<Lease>(tensor.owner())) lease->evict(part);
}

Tensor copy_out_of_file(const Tensor& view) {
  // Copying in pieces keeps a huge tensor from being resident twice.
  constexpr size_t kPiece = size_t{4} << 20;
  const Lease& lease = *std::get_deleter<Lease>(view.owner());
  Tensor copy(view.dtype(), view.shape());
  for (size_t first = 0; first < view.byte_size(); first += kPiece) {
    const size_t length = std::min(kPiece, view.byte_size() - first);
    std::memcpy(copy.bytes() + first, view.bytes() + first, length);
    if (length == kPiece) lease.evict({view.bytes() + first, length});
  }
  return copy;
}

}  // namespace onnxrun
