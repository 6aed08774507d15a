#include "formats/npz.hpp"

#include <map>

#include "formats/files.hpp"
#include "formats/npy.hpp"
#include "text.hpp"

namespace onnxrun::cli {

constexpr std::string_view kSuffix = ".npy";

bool is_npz(const Tensor& file) { return chars_of(file).starts_with("PK"); }

std::vector<ZipEntry> parse_npz(const Tensor& file) {
  std::vector<ZipEntry> entries = parse_zip(chars_of(file));
  for (auto& [name, contents] : entries) {
    if (!name.ends_with(kSuffix)) refuse("it holds {}, which is not a .npy file", name);
    name.resize(name.size() - kSuffix.size());
  }
  return entries;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedValue> values) {
  constexpr size_t kLongestName = 0xFFFF - kSuffix.size();
  std::map<std::string_view, NpyFile> files;  // A model may list an output twice.
  for (const NamedValue& named : values) {
    if (named.name.size() > kLongestName) refuse("a name is too long for a .npz file");
    files[named.name] = concerning(named.name, [&] { return to_npy(named.value.tensor()); });
  }
  write_file(path, [&](std::ostream& target) {
    ZipWriter archive(target);
    for (const NamedValue& named : values) {
      const auto file = files.extract(named.name);
      if (!file) continue;
      archive.add(named.name + std::string(kSuffix),
                  {file.mapped().header, chars_of(file.mapped().elements)});
    }
    archive.finish();
  });
}

}  // namespace onnxrun::cli
