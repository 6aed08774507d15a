#include "formats/npz.hpp"

#include <zip.h>

#include <array>
#include <memory>

#include "formats/files.hpp"
#include "formats/npy.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// Opens the source that `create` makes.
template <class Create>
Archive open_archive(int flags, const Create& create) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = create(&error);
  Archive archive(source ? zip_open_from_source(source, flags, &error) : nullptr, zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive) return archive;
  zip_source_free(source);
  refuse("{}", cause);
}

NpzEntry read_entry(zip_t* archive, zip_uint64_t index, size_t archive_size) {
  constexpr size_t kBestCompression = 1032;  // of deflate
  zip_stat_t status;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen_index(archive, index, 0),
                                                                 zip_fclose);
  if (!entry || zip_stat_index(archive, index, 0, &status) != 0) {
    refuse("{}", zip_strerror(archive));
  }
  std::string_view name = status.name;
  if (!name.ends_with(kSuffix)) refuse("it holds {}, which is not a .npy file", name);
  name.remove_suffix(kSuffix.size());
  if (status.size / kBestCompression > archive_size) refuse("\"{}\" is damaged", name);

  Tensor file(DType::uint8, {static_cast<int64_t>(status.size)});
  char beyond = 0;  // Reading past the end is what verifies the checksum.
  if (zip_fread(entry.get(), file.bytes(), status.size) != status.size ||
      zip_fread(entry.get(), &beyond, 1) != 0) {
    refuse("\"{}\" is damaged", name);
  }
  return {std::string(name), file};
}

void add_entry(zip_t* archive, const std::string& name, NpyFile& file) {
  const std::array<zip_buffer_fragment_t, 2> parts{{
      {reinterpret_cast<zip_uint8_t*>(file.header.data()), file.header.size()},
      {reinterpret_cast<zip_uint8_t*>(file.elements.bytes()), file.elements.byte_size()},
  }};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const std::string entry = name + std::string(kSuffix);
  const zip_int64_t index = zip_file_add(archive, entry.c_str(), source, ZIP_FL_OVERWRITE);
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    refuse("{}", zip_strerror(archive));
  }
}

}  // namespace

bool is_npz(const Tensor& file) { return chars_of(file).starts_with("PK"); }

std::vector<NpzEntry> parse_npz(const Tensor& file) {
  const Archive archive = open_archive(ZIP_RDONLY, [&](zip_error_t* error) {
    return zip_source_buffer_create(file.bytes(), file.size(), 0, error);
  });
  std::vector<NpzEntry> entries;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    entries.push_back(read_entry(archive.get(), i, file.size()));
  }
  return entries;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedValue> values) {
  concerning("cannot write " + path.native(), [&] {
    std::vector<NpyFile> files;
    files.reserve(values.size());
    for (const NamedValue& named : values) files.push_back(to_npy(named.value.tensor()));
    // libzip writes a temporary file and renames it on closing.
    Archive archive = open_archive(ZIP_CREATE | ZIP_TRUNCATE, [&](zip_error_t* error) {
      return zip_source_file_create(path.c_str(), 0, -1, error);
    });
    for (size_t i = 0; i < files.size(); ++i) add_entry(archive.get(), values[i].name, files[i]);
    if (zip_close(archive.get()) != 0) refuse("{}", zip_strerror(archive.get()));
    static_cast<void>(archive.release());
  });
}

}  // namespace onnxrun::cli
