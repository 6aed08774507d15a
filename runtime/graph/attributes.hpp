#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

struct Graph;

/// A named constant of a node. A single number or string is stored as a list of one.
struct Attribute {
  /// The letters are those of the schema table.
  enum class Kind : char {
    integer = 'i',
    real = 'f',
    text = 's',
    integers = 'I',
    reals = 'F',
    texts = 'S',
    tensor = 't',
    graph = 'g',
    type = 'p',
    other = 'x',
  };

  Attribute(std::string_view name, Kind kind, Tensor value = {});
  Attribute(std::string_view name, int64_t value);
  Attribute(std::string_view name, int value) : Attribute(name, int64_t{value}) {}
  Attribute(std::string_view name, float value);
  Attribute(std::string_view name, std::string_view value);
  Attribute(std::string_view name, std::span<const int64_t> values);
  Attribute(std::string_view name, Tensor value);
  Attribute(std::string_view name, Graph body);
  // Out of line, like those of Attributes, since they are large and used all over.
  Attribute(const Attribute& other);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(const Attribute& other);
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  std::string name;
  Kind kind;
  Tensor value;
  /// Copies of a node share it; see edit_body().
  std::shared_ptr<Graph> graph;

  /// The graph, for changing. It is copied first if another attribute shares it.
  Graph& edit_body();
};

/// A node's attributes. Once the node is bound they have the schema's types and defaults.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept = default;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Adds the attribute, or replaces the one of that name.
  void set(Attribute attribute);
  void erase(std::string_view name);

  // These throw if the attribute is absent.
  int64_t integer(std::string_view name) const;
  float real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  /// The position of a string attribute's value among `choices`; throws if it is none of them.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// An integer attribute that names an element type.
  DType element_type(std::string_view name) const;

  int64_t integer_or(std::string_view name, int64_t otherwise) const;
  float real_or(std::string_view name, float otherwise) const;

  // These are empty if the attribute is absent.
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const float> reals(std::string_view name) const;
  std::span<const std::string> texts(std::string_view name) const;

  size_t size() const { return list_.size(); }
  auto begin() { return list_.begin(); }
  auto end() { return list_.end(); }
  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }

 private:
  const Attribute& get(std::string_view name) const;

  std::vector<Attribute> list_;
};

}  // namespace onnxrun
