#include "text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <map>
#include <numeric>
#include <utility>

namespace onnxrun::cli {
namespace {

// Calls visit(bytes, code point) for each character; an invalid byte has the code point -1.
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    utf8proc_int32_t code = -1;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const auto length = std::max<utf8proc_ssize_t>(1, utf8proc_iterate(bytes, text.size(), &code));
    visit(text.substr(0, length), code);
    text.remove_prefix(length);
  }
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for_each_character(text, [&](std::string_view, int code) { width += utf8proc_charwidth(code); });
  return width;
}

// Levenshtein's distance, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[i]));
      const size_t cost = std::min({row[i] + 1, row[i + 1] + 1, diagonal + differs});
      diagonal = std::exchange(row[i + 1], cost);
    }
  }
  return row.back();
}

// Up to three names, nearest first, that are at most so many edits away or that contain this one,
// as "/features/conv1/Conv_output_0" does "conv1".
std::vector<std::string> nearest(std::string_view name, std::span<const std::string> known,
                                 size_t most_edits) {
  constexpr size_t kMost = 3;
  const std::string part = lower_case(std::string(name));
  std::multimap<size_t, std::string_view> ranked;
  for (const std::string& candidate : known) {
    const bool contains = part.size() >= 3 && lower_case(candidate).find(part) != part.npos;
    const size_t edits = edit_distance(name, candidate);
    if (!candidate.empty() && (contains || edits <= most_edits)) {
      ranked.emplace(contains ? std::min(edits, most_edits) : edits, candidate);
    }
  }
  std::vector<std::string> names;
  for (const auto& [edits, candidate] : ranked) {
    // One that is much nearer than the rest stands alone.
    if (names.size() == kMost || edits > 2 * ranked.begin()->first) break;
    names.emplace_back(candidate);
  }
  return names;
}

std::string scaled(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return value >= 999.5 ? fmt::format("{:.0f} {}", value, *unit)
                        : fmt::format("{:.3g} {}", value, *unit);
}

}  // namespace

void tell(std::string_view label, std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("{}: {}\n", label, escaped(message, "\n")).c_str(), stderr);
}

std::string escaped(std::string_view text, std::string_view kept) {
  std::string result;
  for_each_character(text, [&](std::string_view bytes, int code) {
    const bool unsafe = code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0xfffe ||
                        code == 0xffff;  // XML forbids the last two
    if (!unsafe || kept.find(bytes) != std::string_view::npos) {
      result += bytes;
      return;
    }
    for (const unsigned char byte : bytes) result += fmt::format("\\x{:02x}", byte);
  });
  return result;
}

std::string_view utf8_text(std::string_view file) {
  if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff")) {
    refuse("the text is UTF-16, and must be UTF-8");
  }
  return file.substr(file.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return text;
}

std::string joined(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::string tail_of(std::string_view name, size_t length) {
  if (name.size() <= length) return std::string(name);
  name.remove_prefix(name.size() - length + 3);
  while (!name.empty() && (name[0] & 0xc0) == 0x80) name.remove_prefix(1);  // half a character
  return "..." + std::string(name);
}

std::string grouped(size_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string duration_text(double seconds) { return scaled(seconds * 1e9, {"ns", "us", "ms", "s"}); }

std::string size_text(double bytes) { return scaled(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string suggestion(std::string_view name, std::span<const std::string> known) {
  const std::vector<std::string> close = nearest(name, known, /*most_edits=*/(name.size() + 1) / 3);
  return close.empty() ? "" : fmt::format("; did you mean \"{}\"?", joined(close, "\" or \""));
}

void refuse_name(std::string_view noun, std::string_view name, std::span<const std::string> known) {
  constexpr size_t kMostListed = 12;
  std::string hint = suggestion(name, known);
  if (hint.empty() && !known.empty()) {
    hint = known.size() <= kMostListed
               ? fmt::format("; it has \"{}\"", joined(known, "\", \""))
               : fmt::format("; the nearest of {} are \"{}\"", grouped(known.size()),
                             joined(nearest(name, known, SIZE_MAX), "\", \""));
  }
  refuse("the model has no {} \"{}\"{}", noun, name, hint);
}

void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(escaped(row[i])));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = escaped(row[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      line += alignment[i] == '<' ? cell + padding : padding + cell;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace onnxrun::cli
