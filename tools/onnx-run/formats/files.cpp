#include "formats/files.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const {
    if (file != stdin) std::fclose(file);
  }
};

// Returns false, with errno set, on failure.
bool write_parts(const fs::path& path, const char* mode,
                 std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  bool written = true;
  for (const std::string_view part : parts) {
    written = written && (part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1);
  }
  return std::fclose(file) == 0 && written;
}

}  // namespace

Tensor read_file(const fs::path& path) {
  const std::unique_ptr<std::FILE, Close> file(path == "-" ? stdin
                                                           : std::fopen(path.c_str(), "rb"));
  if (!file) refuse("cannot open {}: {}", path.native(), std::strerror(errno));

  // One byte more than the file has, to see its end. A pipe has no size.
  std::error_code sizeless;
  const uintmax_t expected = fs::file_size(path, sizeless);
  Tensor room(DType::uint8, {sizeless ? 1 << 16 : static_cast<int64_t>(expected) + 1});
  size_t size = 0;
  while ((size += std::fread(room.bytes() + size, 1, room.size() - size, file.get())) ==
         room.size()) {
    Tensor larger(DType::uint8, {static_cast<int64_t>(size) * 2});
    std::memcpy(larger.bytes(), room.bytes(), size);
    room = larger;
  }
  if (std::ferror(file.get())) refuse("cannot read {}: {}", path.native(), std::strerror(errno));
  return Tensor::view(DType::uint8, {static_cast<int64_t>(size)}, room.bytes(),
                      std::make_shared<Tensor>(room));
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  // A device or a pipe must not be replaced.
  if (fs::is_other(path)) {
    if (write_parts(path, "wb", parts)) return;
    refuse("cannot write {}: {}", path.native(), std::strerror(errno));
  }
  const fs::path target = fs::weakly_canonical(path);
  const fs::path partial =
      target.parent_path() / fmt::format(".onnx-run-{:08x}", std::random_device()());
  if (write_parts(partial, "wbx", parts) && std::rename(partial.c_str(), target.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  std::remove(partial.c_str());
  refuse("cannot write {}: {}", path.native(), std::strerror(cause));
}

}  // namespace onnxrun::cli
