#include "formats/files.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <memory>
#include <random>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

std::error_code write_in_place(const fs::path& path, const Writer& write) {
  errno = EIO;  // For a writer that fails of its own accord.
  std::ofstream file(path, std::ios::binary);
  if (file) write(file);
  if (file) file.close();
  return {file ? 0 : errno, std::generic_category()};
}

std::error_code write_and_rename(const fs::path& target, const Writer& write) {
  std::random_device random;
  const fs::path partial =
      target.parent_path() / fmt::format(".onnx-run-{:08x}{:08x}", random(), random());
  std::error_code error = write_in_place(partial, write);
  if (!error) fs::rename(partial, target, error);
  if (std::error_code ignored; error) fs::remove(partial, ignored);
  return error;
}

}  // namespace

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

Tensor read_file(const fs::path& path) {
  std::ifstream named;
  if (path != "-") named.open(path, std::ios::binary);
  std::istream& file = path == "-" ? std::cin : named;
  if (!file) refuse("cannot open {}: {}", path.string(), std::strerror(errno));

  // One byte more than the file has, to see its end. A pipe has no size.
  std::error_code sizeless;
  const uintmax_t expected = fs::file_size(path, sizeless);
  Tensor room(DType::uint8, {sizeless ? 1 << 16 : static_cast<int64_t>(expected) + 1});
  size_t size = 0;
  while (file.read(reinterpret_cast<char*>(room.bytes()) + size, room.size() - size)) {
    size = room.size();
    Tensor larger(DType::uint8, {static_cast<int64_t>(size) * 2});
    std::memcpy(larger.bytes(), room.bytes(), size);
    room = larger;
  }
  if (file.bad()) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  return Tensor::view(DType::uint8, {static_cast<int64_t>(size + file.gcount())}, room.bytes(),
                      std::make_shared<Tensor>(room));
}

void write_file(const fs::path& path, const Writer& write) {
  // A device or a pipe must not be replaced.
  const std::error_code error = fs::is_other(path)
                                    ? write_in_place(path, write)
                                    : write_and_rename(fs::weakly_canonical(path), write);
  if (error) refuse("cannot write {}: {}", path.string(), error.message());
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  write_file(path, [&](std::ostream& file) {
    for (const std::string_view part : parts) file << part;
  });
}

}  // namespace onnxrun::cli
