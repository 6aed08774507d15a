#include "tokenizer.hpp"

#include <algorithm>
#include <utility>

#include "libraries.hpp"

namespace onnxrun {
namespace {

using Tokens = std::vector<std::string_view>;

bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

/// Where the UTF-8 character after the one at `at` starts.
size_t next_character(std::string_view text, size_t at) {
  for (++at; at < text.size() && continues_a_character(text[at]);) ++at;
  return at;
}

class Splitter {
 public:
  explicit Splitter(const AttributeLookup& attribute)
      : least_(attribute("mincharnum")->data<int64_t>().front()),
        by_separators_(attribute("separators") != nullptr) {
    const Tensor* given = attribute(by_separators_ ? "separators" : "tokenexp");
    if (given == nullptr || given->size() == 0) throw Error("give either separators or tokenexp");
    if (least_ < 1) throw Error("mincharnum must be positive");
    const auto patterns = given->data<std::string>();
    if (patterns.size() == 1 && patterns[0] == (by_separators_ ? "" : ".")) return;
    for (const std::string& pattern : patterns) {
      searches_.push_back(libraries().compile_search(pattern));
    }
  }

  Tokens operator()(std::string_view text) const {
    Tokens tokens;
    if (searches_.empty()) {
      for (size_t at = 0; at < text.size(); at = next_character(text, at)) {
        keep(text.substr(at, next_character(text, at) - at), tokens);
      }
    } else if (by_separators_) {
      // Each separator splits what the one before it has left.
      tokens = {text};
      for (const Search& search : searches_) {
        for (const std::string_view part : std::exchange(tokens, {})) split(search, part, tokens);
      }
    } else {
      collect_matches(searches_[0], text, tokens);
    }
    return tokens;
  }

 private:
  bool keep(std::string_view token, Tokens& tokens) const {
    if (std::ssize(token) - std::ranges::count_if(token, continues_a_character) < least_)
      return false;
    tokens.push_back(token);
    return true;
  }

  void split(const Search& search, std::string_view text, Tokens& tokens) const {
    for (size_t at = 0; at < text.size();) {
      const Match match = search(text, at).value_or(Match{text.size(), text.size()});
      keep(text.substr(at, match.first - at), tokens);
      at = match.last > match.first ? match.last : next_character(text, match.first);
    }
  }

  void collect_matches(const Search& search, std::string_view text, Tokens& tokens) const {
    for (size_t at = 0; at < text.size();) {
      const std::optional<Match> match = search(text, at);
      if (!match) return;
      const bool kept = keep(text.substr(match->first, match->last - match->first), tokens);
      at = kept ? match->last : next_character(text, match->first);
    }
  }

  int64_t least_;
  bool by_separators_;
  /// None if each character is a token.
  std::vector<Search> searches_;
};

}  // namespace

Compute tokenizer(const AttributeLookup& attribute) {
  return [split = Splitter(attribute), marked = attribute("mark")->data<int64_t>().front() != 0,
          padding = attribute("pad_value")->data<std::string>().front()](
             std::span<const Value> inputs) -> std::vector<Value> {
    Shape shape = inputs[0].shape();
    if (shape.size() != 1 && shape.size() != 2) {
      throw Error("the input must have shape [C] or [N,C], not " + to_string(shape));
    }
    std::vector<Tokens> rows;
    int64_t longest = 0;
    for (const std::string& text : inputs[0].data<std::string>()) {
      longest = std::max<int64_t>(longest, std::ssize(rows.emplace_back(split(text))));
    }
    // Without any texts there is no axis of tokens, and without any tokens there are no marks.
    if (rows.empty()) return {Tensor(DType::string, shape)};
    shape.push_back(marked && longest > 0 ? longest + 2 : longest);
    Tensor result(DType::string, shape);
    std::string* y = result.data<std::string>().data();
    for (size_t i = 0; longest > 0 && i < rows.size(); ++i) {
      if (marked) *y++ = "\x02";
      y = std::ranges::copy(rows[i], y).out;
      if (marked) *y++ = "\x03";
      y = std::fill_n(y, longest - std::ssize(rows[i]), padding);
    }
    return {result};
  };
}

}  // namespace onnxrun
