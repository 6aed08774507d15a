#include "proto/external_data.hpp"

#include <algorithm>
#include <charconv>

#include "runtime/base/fail.hpp"
#include "runtime/base/paths.hpp"

namespace onnxrun {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

uint64_t parse_count(const pb::StringStringEntryProto& entry) {
  const char* end = entry.value().data() + entry.value().size();
  uint64_t count = 0;
  const auto parsed = std::from_chars(entry.value().data(), end, count);
  require(parsed.ec == std::errc() && parsed.ptr == end,
          "its external data has the {} \"{}\", which is not a count", entry.key(), entry.value());
  return count;
}

struct Extent {
  Extent(const pb::TensorProto& tensor, size_t size) : length(size) {
    for (const pb::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = parse_count(entry);
      // Some writers give 0 for a length that they have not worked out.
      if (entry.key() == "length" && parse_count(entry) > 0) length = parse_count(entry);
    }
  }

  std::string location;
  uint64_t offset = 0;
  uint64_t length;
};

}  // namespace

fs::path ExternalData::locate(const std::string& location) const {
  require(!folder_.empty(), "its data is in the file \"{}\", but no folder was given for it",
          location);
  const fs::path relative = path_from_utf8(location).lexically_normal();
  require(!relative.empty(), "its external data has no location");
  require(!relative.has_root_path() && *relative.begin() != "..",
          "its external data \"{}\" is outside the model's folder", location);
  std::error_code error;
  fs::path file = fs::canonical(folder_ / relative, error);
  if (error) {
    fail(ErrorCode::no_such_file,
         "cannot open its external data {}: {}; it must be beside the model",
         to_utf8(folder_ / relative), error.message());
  }
  // In a download cache, the model and its data are both links into one folder of blobs.
  require(is_within(file, fs::canonical(folder_, error)) ||
              is_within(file, fs::canonical(model_, error).parent_path()),
          "its external data \"{}\" is a link that leads outside the model's folder", location);
  return file;
}

ExternalData::Found ExternalData::open(const std::string& location) {
  for (const ExternalFile& given : in_memory_) {
    if (path_from_utf8(given.location).lexically_normal() ==
        path_from_utf8(location).lexically_normal()) {
      return {nullptr, given.bytes};
    }
  }
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) file = std::make_shared<MappedFile>(locate(location));
  return {file, file->bytes()};
}

ExternalData::Found ExternalData::find(const pb::TensorProto& tensor, size_t size) {
  const auto [location, offset, length] = Extent(tensor, size);
  if (length == 0) return {};
  const auto [file, bytes] = open(location);
  require(offset <= bytes.size() && length <= bytes.size() - offset,
          "its external data \"{}\" is too short: it has {} bytes, but {} are needed at offset {}",
          location, bytes.size(), length, offset);
  return {file, bytes.subspan(offset, length)};
}

void ExternalData::read(const pb::TensorProto& tensor, std::span<std::byte> target) const {
  const auto [location, offset, length] = Extent(tensor, target.size());
  require(length == target.size(), "it takes {} bytes, but {} are stored", target.size(), length);
  if (length > 0) reader_(location, offset, target);
}

}  // namespace onnxrun
