#include "runtime/values/file_view.hpp"
#include "runtime/values/weight_pages.hpp"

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
  void operator()(const void* /*data*/) {
    evict(bytes);
    // A weak reference to the tensor's owner keeps this lease, but must not keep the file.
    file.reset();
  }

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

void read_in_pieces(const Tensor& tensor, FunctionRef<void(std::span<const std::byte>)> visit) {
  constexpr size_t kPiece = size_t{4} << 20;
  const std::span whole(tensor.bytes(), tensor.byte_size());
  for (size_t first = 0; first < whole.size(); first += kPiece) {
    const std::span piece = whole.subspan(first, std::min(kPiece, whole.size() - first));
    visit(piece);
    if (piece.size() == kPiece) evict_from_memory(tensor, piece);
  }
}

Tensor copy_out_of_file(const Tensor& view) {
  Tensor copy = allocate_weights(view.dtype(), view.shape());
  read_in_pieces(view, [&](std::span<const std::byte> piece) {
    std::memcpy(copy.bytes() + (piece.data() - view.bytes()), piece.data(), piece.size());
  });
  return copy;
}

}  // namespace onnxrun
