#pragma once

// Zip archives of any size, as far as NumPy uses them: entries are stored or deflated.

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/tensor.hpp"

namespace onnxrun::cli {

struct ZipEntry {
  std::string name;
  Tensor file;
};

std::vector<ZipEntry> parse_zip(std::string_view archive);

class ZipWriter {
 public:
  explicit ZipWriter(std::ostream& target) : target_(target) {}

  /// Stores the parts, one after another, as a file.
  void add(const std::string& name, std::initializer_list<std::string_view> parts);
  void finish();

 private:
  void write(std::string_view bytes);

  std::ostream& target_;
  uint64_t written_ = 0;
  uint64_t entries_ = 0;
  std::string directory_;
};

}  // namespace onnxrun::cli
