#include "runtime/graph/attributes.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/graph/graph.hpp"

namespace onnxrun {
namespace {

template <class T>
const T& only_element(const Attribute& attribute) {
  require(attribute.value.dtype() == kDTypeOf<T> && attribute.value.size() == 1,
          "attribute \"{}\" must be a single {}", attribute.name, kDTypeOf<T>);
  return attribute.value.data<T>()[0];
}

template <class T>
std::span<const T> elements(const Attribute* attribute) {
  return attribute != nullptr ? attribute->value.data<T>() : std::span<const T>();
}

}  // namespace

Attribute::Attribute(std::string_view name, Kind kind, Tensor value)
    : name(name), kind(kind), value(std::move(value)) {}
Attribute::Attribute(std::string_view name, int64_t value)
    : Attribute(name, Kind::integer, Tensor::scalar(value)) {}
Attribute::Attribute(std::string_view name, float value)
    : Attribute(name, Kind::real, Tensor::scalar(value)) {}
Attribute::Attribute(std::string_view name, std::string_view value)
    : Attribute(name, Kind::text, Tensor::scalar(std::string(value))) {}
Attribute::Attribute(std::string_view name, std::span<const int64_t> values)
    : Attribute(name, Kind::integers, Tensor::of(values, {std::ssize(values)})) {}
Attribute::Attribute(std::string_view name, Tensor value)
    : Attribute(name, Kind::tensor, std::move(value)) {}
Attribute::Attribute(std::string_view name, Graph body)
    : name(name), kind(Kind::graph), graph(std::make_shared<Graph>(std::move(body))) {}
Attribute::Attribute(const Attribute& other) = default;
Attribute::Attribute(Attribute&& other) noexcept = default;
Attribute& Attribute::operator=(const Attribute& other) = default;
Attribute& Attribute::operator=(Attribute&& other) noexcept = default;
Attribute::~Attribute() = default;

Graph& Attribute::edit_body() {
  if (graph.use_count() > 1) graph = std::make_shared<Graph>(*graph);
  return *graph;
}

Attributes::Attributes(std::initializer_list<Attribute> attributes) : list_(attributes) {}
Attributes::Attributes(const Attributes& other) = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(list_, name, &Attribute::name);
  return found != list_.end() ? &*found : nullptr;
}

void Attributes::set(Attribute attribute) {
  erase(attribute.name);
  list_.push_back(std::move(attribute));
}

void Attributes::erase(std::string_view name) {
  if (const Attribute* found = find(name)) list_.erase(list_.begin() + (found - list_.data()));
}

const Attribute& Attributes::get(std::string_view name) const {
  const Attribute* attribute = find(name);
  require(attribute != nullptr, "attribute \"{}\" is missing", name);
  return *attribute;
}

int64_t Attributes::integer(std::string_view name) const {
  return only_element<int64_t>(get(name));
}
float Attributes::real(std::string_view name) const { return only_element<float>(get(name)); }
const std::string& Attributes::text(std::string_view name) const {
  return only_element<std::string>(get(name));
}
const Tensor& Attributes::tensor(std::string_view name) const { return get(name).value; }

const Graph& Attributes::graph(std::string_view name) const {
  const Attribute& attribute = get(name);
  require(attribute.graph != nullptr, "attribute \"{}\" must be a graph", name);
  return *attribute.graph;
}

size_t Attributes::choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const {
  const std::string& given = text(name);
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return found - choices.begin();
  std::string listed;
  for (const std::string_view choice : choices) {
    listed.append(listed.empty() ? "" : ", ").append(choice);
  }
  fail("attribute \"{}\" is \"{}\", but must be one of {}", name, given, listed);
}

DType Attributes::element_type(std::string_view name) const {
  const int64_t code = integer(name);
  require(code > 0 && code < kDTypeCount, "attribute \"{}\" is {}, which is no element type", name,
          code);
  return static_cast<DType>(code);
}

int64_t Attributes::integer_or(std::string_view name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}
float Attributes::real_or(std::string_view name, float otherwise) const {
  return has(name) ? real(name) : otherwise;
}

std::span<const int64_t> Attributes::integers(std::string_view name) const {
  return elements<int64_t>(find(name));
}
std::span<const float> Attributes::reals(std::string_view name) const {
  return elements<float>(find(name));
}
std::span<const std::string> Attributes::texts(std::string_view name) const {
  return elements<std::string>(find(name));
}

}  // namespace onnxrun
