#pragma once

// Messages, and names from a model made fit to show.

#include <fmt/core.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/error.hpp"

namespace onnxrun::cli {

/// A mistake in the command line itself, which has its own exit status.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Error(fmt::vformat(pattern, fmt::make_format_args(arguments...)));
}

/// Calls `work`, and puts `subject` in front of the message of any Error.
template <class Work>
auto concerning(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    refuse("{}: {}", subject, error.what());
  }
}

/// Writes "label: message" to standard error.
void tell(std::string_view label, std::string_view message);

/// Spells out control characters and invalid UTF-8, as in "\x1b", except the ASCII ones in `kept`.
std::string escaped(std::string_view text, std::string_view kept = {});
/// A text file's contents without a byte-order mark. Throws if that says UTF-16.
std::string_view utf8_text(std::string_view file);
/// Without the spaces and tabs at its ends.
std::string_view trimmed(std::string_view text);
/// Changes only ASCII letters.
std::string lower_case(std::string text);
/// to_text(item) for each item; `to_text` may be a member, such as a name.
template <class Items, class ToText>
std::vector<std::string> texts_of(const Items& items, const ToText& to_text) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(std::invoke(to_text, item));
  return texts;
}
std::string joined(std::span<const std::string> parts, std::string_view separator = ", ");
/// At most the last `length` bytes. Of a name like "/encoder/layer.3/MatMul", the end says most.
std::string tail_of(std::string_view name, size_t length);
/// For example "1,200".
std::string grouped(size_t number);
/// For example "1 node" or "1,200 nodes".
std::string counted(size_t count, std::string_view noun);
/// For example "1.25 ms".
std::string duration_text(double seconds);
/// For example "102 MB".
std::string size_text(double bytes);

/// `; did you mean "x"?` with up to three of `known` that are closest to `name`, if any is close.
std::string suggestion(std::string_view name, std::span<const std::string> known);
/// Throws that the model has no `noun` of this name, with the close names, or else all of a
/// few names, or else the nearest.
[[noreturn]] void refuse_name(std::string_view noun, std::string_view name,
                              std::span<const std::string> known);

/// Prints aligned columns. `alignment` has '<' or '>' for each.
void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows);

}  // namespace onnxrun::cli
