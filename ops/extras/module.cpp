#include <re2/re2.h>
#include <utf8proc.h>

#include <memory>
#include <stdexcept>

#include "images/codecs.hpp"
#include "libraries.hpp"

namespace onnxrun {
namespace {

std::shared_ptr<RE2> compile(const std::string& pattern, bool longest) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(longest);
  auto regex = std::make_shared<RE2>(pattern, options);
  if (!regex->ok()) throw std::invalid_argument("the pattern is malformed: " + regex->error());
  return regex;
}

Matcher compile_regex(const std::string& pattern) {
  return [regex = compile(pattern, false)](std::string_view text) {
    return RE2::FullMatch({text.data(), text.size()}, *regex);
  };
}

Search compile_search(const std::string& pattern) {
  return [regex = compile(pattern, true)](std::string_view text,
                                          size_t from) -> std::optional<Match> {
    re2::StringPiece found;
    if (!regex->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &found, 1)) {
      return std::nullopt;
    }
    const size_t first = found.data() - text.data();
    return Match{first, first + found.size()};
  };
}

std::string change_case(std::string_view text, bool upper) {
  std::string changed;
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                         static_cast<utf8proc_ssize_t>(text.size()), &letter);
    if (length <= 0) throw std::invalid_argument("a string is not valid UTF-8");
    text.remove_prefix(length);
    // utf8proc gives the sharp s a capital, which Unicode's mapping does not.
    if (letter != U'ß') letter = upper ? utf8proc_toupper(letter) : utf8proc_tolower(letter);
    utf8proc_uint8_t encoded[4];
    changed.append(reinterpret_cast<const char*>(encoded), utf8proc_encode_char(letter, encoded));
  }
  return changed;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const Libraries onnxrun_libraries_3{
    images::decode, images::write_png, compile_regex, compile_search, change_case};

}  // namespace onnxrun
