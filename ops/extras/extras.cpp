#include "onnxrun/extras.hpp"

#include <algorithm>
#include <unordered_set>

#include "libraries.hpp"
#include "tokenizer.hpp"

namespace onnxrun {
namespace {

std::span<const std::string> texts(const AttributeLookup& attribute, std::string_view name) {
  const Tensor* value = attribute(name);
  return value == nullptr ? std::span<const std::string>() : value->data<std::string>();
}

/// The value of a string attribute that must be one of `choices`.
std::string choice(const AttributeLookup& attribute, const std::string& name,
                   std::initializer_list<std::string_view> choices) {
  const std::string& value = texts(attribute, name).front();
  if (std::ranges::find(choices, value) != choices.end()) return value;
  std::string message = name + " is \"" + value + "\", but must be one of";
  for (const std::string_view allowed : choices) message.append(" ").append(allowed);
  throw Error(message);
}

Compute image_decoder(const AttributeLookup& attribute) {
  const std::string format = choice(attribute, "pixel_format", {"RGB", "BGR", "Grayscale"});
  return [format](std::span<const Value> inputs) -> std::vector<Value> {
    const Image image = decode_image(inputs[0].data<uint8_t>(), {.apply_exif = false}).image;
    const bool gray = format == "Grayscale";
    Tensor result(DType::uint8, {image.height, image.width, gray ? 1 : 3});
    const std::span<uint8_t> y = result.data<uint8_t>();
    if (gray) {
      const uint8_t* rgb = image.samples.data();
      for (size_t i = 0; i < y.size(); ++i, rgb += 3) y[i] = luma(rgb[0], rgb[1], rgb[2]);
    } else {
      std::ranges::copy(image.samples, y.begin());
    }
    if (format == "BGR") {
      for (size_t i = 0; i < y.size(); i += 3) std::swap(y[i], y[i + 2]);
    }
    return {result};
  };
}

Compute regex_full_match(const AttributeLookup& attribute) {
  const auto pattern = texts(attribute, "pattern");
  const Matcher matches = libraries().compile_regex(pattern.empty() ? "" : pattern.front());
  return [matches](std::span<const Value> inputs) -> std::vector<Value> {
    Tensor result(DType::boolean, inputs[0].shape());
    std::ranges::transform(inputs[0].data<std::string>(), result.data<bool>().begin(),
                           std::cref(matches));
    return {result};
  };
}

std::string change_case(const std::string& text, bool upper) {
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    return libraries().change_case(text, upper);
  }
  std::string changed = text;
  const char first = upper ? 'a' : 'A';
  for (char& letter : changed) letter ^= letter >= first && letter < first + 26 ? 'a' ^ 'A' : 0;
  return changed;
}

// The locale attribute is ignored: case follows Unicode's default mapping on every system.
Compute string_normalizer(const AttributeLookup& attribute) {
  const std::string action = choice(attribute, "case_change_action", {"NONE", "LOWER", "UPPER"});
  const bool exact = attribute("is_case_sensitive")->data<int64_t>().front() != 0;
  std::unordered_set<std::string> stopwords;
  for (const std::string& word : texts(attribute, "stopwords")) {
    stopwords.insert(exact ? word : change_case(word, false));
  }
  return [stopwords, exact, keep_case = action == "NONE",
          upper = action == "UPPER"](std::span<const Value> inputs) -> std::vector<Value> {
    Shape shape = inputs[0].shape();
    if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1)) {
      throw Error("the input must have shape [C] or [1,C], not " + to_string(shape));
    }
    const auto words = inputs[0].data<std::string>();
    std::vector<const std::string*> kept;
    kept.reserve(words.size());
    for (const std::string& word : words) {
      if (stopwords.empty() ||
          !(exact ? stopwords.contains(word) : stopwords.contains(change_case(word, false)))) {
        kept.push_back(&word);
      }
    }
    shape.back() = std::max<int64_t>(std::ssize(kept), 1);
    Tensor result(DType::string, shape);
    std::ranges::transform(kept, result.data<std::string>().begin(), [&](const std::string* word) {
      return keep_case ? *word : change_case(*word, upper);
    });
    return {result};
  };
}

}  // namespace

DecodedImage decode_image(std::span<const uint8_t> file, const DecodeOptions& options) {
  return libraries().decode_image(file, options);
}

std::string encode_png(const Image& image) { return libraries().encode_png(image); }

std::vector<CustomOperator> extra_operators() {
  return {
      {"", "ImageDecoder", 20, image_decoder},
      {"", "RegexFullMatch", 20, regex_full_match},
      {"", "StringNormalizer", 10, string_normalizer},
      {"com.microsoft", "Tokenizer", 1, tokenizer},
  };
}

}  // namespace onnxrun
