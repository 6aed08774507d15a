#include "runtime/weights/disk_cache.hpp"

#include <array>
#include <cstdio>
#include <cstring>
#include <random>

#include "onnxrun/error.hpp"
#include "runtime/base/buffer.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

namespace fs = std::filesystem;

// Each file is a mapping, and Linux allows a process 65,530 of them for all purposes.
constexpr int kMostMappings = 16 << 10;
std::atomic<int> mappings = 0;

// Follows the elements, which thus start on a page. Like a Buffer's, their last cache line can be
// read to its end.
struct Trailer {
  Trailer() = default;
  Trailer(const Digest& name, const Tensor& tensor)
      : checksum(Digest(name).add(static_cast<int64_t>(tensor.dtype())).add_elements(tensor)),
        dtype(static_cast<int64_t>(tensor.dtype())) {}
  bool operator==(const Trailer&) const = default;

  Digest checksum;
  int64_t dtype = 0;
  std::array<int64_t, 5> padding{};
};
static_assert(sizeof(Trailer) == kAlignment);

struct Unmap {
  void operator()(const MappedFile* file) const {
    delete file;
    --mappings;
  }
};

// Null unless the file is there and can be read.
std::shared_ptr<const MappedFile> map(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return nullptr;
  try {
    std::shared_ptr<const MappedFile> file(new MappedFile(path), Unmap());
    ++mappings;
    return file;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, std::string_view maker) : maker_(Digest().add(maker)) {
  // Runs write here too, perhaps after the program has changed its working directory.
  std::error_code error;
  folder_ = fs::absolute(folder, error);
}

Tensor DiskCache::get(const Digest& key, FunctionRef<Tensor()> make) {
  if (mappings >= kMostMappings) return make();
  const Digest name = Digest(maker_).add(key);
  if (std::optional<Tensor> found = read(name)) {
    ++hits;
    return std::move(*found);
  }
  Tensor made = make();
  if (made.byte_size() < kLeastBytes) return made;
  // Another process may have been quicker, and its pages are the ones to share.
  if (std::optional<Tensor> found = read(name)) return std::move(*found);
  if (!write(name, made)) {
    ++failed_writes;
    return made;
  }
  ++writes;
  // Checking the file makes it resident, and a huge tensor must not be so twice.
  made = Tensor();
  std::optional<Tensor> written = read(name);
  return written ? std::move(*written) : make();
}

bool DiskCache::is_mapped(const Tensor& tensor) {
  return std::get_deleter<Unmap>(tensor.owner()) != nullptr;
}

void DiskCache::evict(const Tensor& tensor) {
  if (is_mapped(tensor)) MappedFile::evict({tensor.bytes(), tensor.byte_size()});
}

fs::path DiskCache::path_of(const Digest& name) const {
  return folder_ / fmt::format("{:016x}{:016x}.packed", name.high, name.low);
}

std::optional<Tensor> DiskCache::read(const Digest& name) const {
  const std::shared_ptr<const MappedFile> file = map(path_of(name));
  if (!file || file->bytes().size() < kLeastBytes + sizeof(Trailer)) return std::nullopt;
  const size_t bytes = file->bytes().size() - sizeof(Trailer);
  Trailer trailer;
  std::memcpy(&trailer, file->bytes().data() + bytes, sizeof trailer);
  const auto dtype = static_cast<DType>(trailer.dtype);
  if (trailer.dtype <= 0 || trailer.dtype >= kDTypeCount || dtype == DType::string) {
    return std::nullopt;
  }
  const auto count = static_cast<int64_t>(bytes / size_of(dtype));
  Tensor tensor = Tensor::view(dtype, {count}, file->bytes().data(), file);
  if (tensor.byte_size() != bytes || trailer != Trailer(name, tensor)) return std::nullopt;
  return tensor;
}

// There is no need to wait for the disk: what a power cut leaves fails its checksum.
bool DiskCache::write(const Digest& name, const Tensor& tensor) const {
  if (tensor.byte_size() + sizeof(Trailer) > file_size_limit()) return false;
  std::error_code error;
  fs::create_directories(folder_, error);
  fs::path draft = path_of(name);
  draft.replace_extension(fmt::format("{:08x}.draft", std::random_device()()));
  std::FILE* file = create_file(draft);
  if (file == nullptr) return false;
  const Trailer trailer(name, tensor);
  bool whole = std::fwrite(tensor.bytes(), tensor.byte_size(), 1, file) == 1 &&
               std::fwrite(&trailer, sizeof trailer, 1, file) == 1;
  whole = std::fclose(file) == 0 && whole;
  if (whole) fs::rename(draft, path_of(name), error);
  if (whole && !error) return true;
  fs::remove(draft, error);
  return false;
}

}  // namespace onnxrun
