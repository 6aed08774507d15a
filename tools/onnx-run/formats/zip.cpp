// An archive is its files, each behind a local header, then a directory of them, and a closing
// record that finds the directory. A number that does not fit its field is written as all ones, and
// stands in full in a "zip64" extension.
//
// zlib does the coding. Its companion minizip, as Debian 12 has it, misreads sizes over 4 GB.

#include "formats/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <ostream>

#include "formats/files.hpp"
#include "formats/little_endian.hpp"

namespace onnxrun::cli {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr uint64_t kEnd64LocatorSize = 20;
constexpr uint64_t kZip64Extension = 1;
constexpr uint64_t kTooLarge = 0xFFFFFFFF;
constexpr uint64_t kStored = 0;

uint32_t checksum(std::string_view bytes, uint32_t so_far = 0) {
  if (bytes.empty()) return so_far;  // zlib would take a null pointer for a new beginning.
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Returns whether the data fills the file exactly.
bool inflate_into(std::string_view deflated, Tensor& file) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(deflated.data()),
                  .next_out = reinterpret_cast<Bytef*>(file.bytes())};
  size_t unread = deflated.size();
  size_t unfilled = file.size();
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    // zlib counts in 32 bits.
    unread -= stream.avail_in = std::min<size_t>(unread, kTooLarge);
    unfilled -= stream.avail_out = std::min<size_t>(unfilled, kTooLarge);
    status = inflate(&stream, Z_NO_FLUSH);
    unread += stream.avail_in;
    unfilled += stream.avail_out;
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && unfilled == 0;
}

std::string_view find_directory(std::string_view archive) {
  const size_t end = archive.rfind(kEnd);
  if (end == archive.npos) refuse("it is no zip archive, or is cut short");
  if (end >= kEnd64LocatorSize &&
      archive.substr(end - kEnd64LocatorSize).starts_with(kEnd64Locator)) {
    const std::string_view end64 = bytes_at(archive, number_at(archive, end - 12, 8), 56);
    return bytes_at(archive, number_at(end64, 48, 8), number_at(end64, 40, 8));
  }
  return bytes_at(archive, number_at(archive, end + 16, 4), number_at(archive, end + 12, 4));
}

struct Extent {
  uint64_t size;
  uint64_t stored_size;
  uint64_t header_at;
};

Extent extent_of(std::string_view entry, std::string_view extensions) {
  Extent extent{number_at(entry, 24, 4), number_at(entry, 20, 4), number_at(entry, 42, 4)};
  uint64_t at = 0;
  while (at + 4 <= extensions.size() && number_at(extensions, at, 2) != kZip64Extension) {
    at += 4 + number_at(extensions, at + 2, 2);
  }
  for (uint64_t* number : {&extent.size, &extent.stored_size, &extent.header_at}) {
    if (*number != kTooLarge) continue;
    *number = number_at(extensions, at + 4, 8);
    at += 8;
  }
  return extent;
}

Tensor extract(std::string_view archive, std::string_view entry, const Extent& extent) {
  constexpr uint64_t kEncrypted = 1;
  constexpr uint64_t kBestCompression = 1032;  // of deflate
  const uint64_t method = number_at(entry, 10, 2);
  if ((number_at(entry, 8, 2) & kEncrypted) != 0) refuse("it is encrypted");
  if (method != kStored && method != Z_DEFLATED) refuse("it is compressed, but not with deflate");
  const std::string_view header = bytes_at(archive, extent.header_at, 30);
  const uint64_t header_size = header.size() + number_at(header, 26, 2) + number_at(header, 28, 2);
  const std::string_view data =
      bytes_at(archive, extent.header_at + header_size, extent.stored_size);
  if (extent.size / kBestCompression > data.size()) refuse("it is damaged");

  Tensor file(DType::uint8, {static_cast<int64_t>(extent.size)});
  const bool is_whole = method == kStored ? data.copy(reinterpret_cast<char*>(file.bytes()),
                                                      file.size()) == file.size()
                                          : inflate_into(data, file);
  if (!is_whole || checksum(chars_of(file)) != number_at(entry, 16, 4)) refuse("it is damaged");
  return file;
}

}  // namespace

std::vector<ZipEntry> parse_zip(std::string_view archive) {
  std::vector<ZipEntry> entries;
  uint64_t stored_so_far = 0;
  for (std::string_view rest = find_directory(archive); !rest.empty();) {
    const std::string_view entry = bytes_at(rest, 0, 46);
    const std::string_view name = bytes_at(rest, entry.size(), number_at(entry, 28, 2));
    const std::string_view extensions =
        bytes_at(rest, entry.size() + name.size(), number_at(entry, 30, 2));
    const Extent extent = extent_of(entry, extensions);
    // Entries that overlap would let a small archive fill the memory.
    stored_so_far += extent.stored_size;
    if (!entry.starts_with(kDirectoryEntry) || stored_so_far > archive.size())
      refuse("it is damaged");
    entries.push_back(
        {std::string(name), concerning(name, [&] { return extract(archive, entry, extent); })});
    const size_t size = entry.size() + name.size() + extensions.size() + number_at(entry, 32, 2);
    rest.remove_prefix(bytes_at(rest, 0, size).size());
  }
  return entries;
}

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> parts) {
  constexpr uint64_t kNameIsUtf8 = 1 << 11;
  constexpr uint64_t kFirstOfJanuary1980 = 0x21;
  uint64_t size = 0;
  uint32_t sum = 0;
  for (const std::string_view part : parts) {
    size += part.size();
    sum = checksum(part, sum);
  }
  const bool is_large = std::max(size, written_) >= kTooLarge;
  const uint64_t version = is_large ? 45 : 20;
  const std::string extension =
      is_large ? packed({{2, kZip64Extension}, {2, 24}, {8, size}, {8, size}, {8, written_}}) : "";
  const uint64_t short_size = is_large ? kTooLarge : size;
  // What the local header and the directory both say.
  const std::string facts =
      packed({{2, version}, {2, escaped(name) == name ? kNameIsUtf8 : 0}, {2, kStored}}) +
      packed({{2, 0}, {2, kFirstOfJanuary1980}, {4, sum}, {4, short_size}, {4, short_size}}) +
      packed({{2, name.size()}, {2, extension.size()}});
  // The zeros are for a comment, a disk and attributes.
  directory_.append(kDirectoryEntry).append(packed({{2, version}}) + facts);
  directory_ +=
      packed({{2, 0}, {2, 0}, {6, 0}, {4, is_large ? kTooLarge : written_}}) + name + extension;
  ++entries_;
  write(kLocalHeader);
  write(facts + name + extension);
  for (const std::string_view part : parts) write(part);
}

void ZipWriter::finish() {
  const uint64_t start = written_;
  const uint64_t size = directory_.size();
  write(directory_);
  const uint64_t end64 = written_;
  if (end64 >= kTooLarge || entries_ >= 0xFFFF) {
    write(kEnd64);
    write(packed(
        {{8, 44}, {2, 45}, {2, 45}, {8, 0}, {8, entries_}, {8, entries_}, {8, size}, {8, start}}));
    write(kEnd64Locator);
    write(packed({{4, 0}, {8, end64}, {4, 1}}));
  }
  const uint64_t count = std::min<uint64_t>(entries_, 0xFFFF);
  write(kEnd);
  write(packed({{4, 0}, {2, count}, {2, count}, {4, std::min(size, kTooLarge)}}));
  write(packed({{4, std::min(start, kTooLarge)}, {2, 0}}));
}

void ZipWriter::write(std::string_view bytes) {
  target_ << bytes;
  written_ += bytes.size();
}

}  // namespace onnxrun::cli
