// Changes a model's attributes, shapes, types and indices so that it still parses. Random bytes
// would seldom get past the loader to an operator.

#include <onnx/onnx-ml.pb.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

#include "onnxrun/tensor.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun::fuzz {
namespace {

constexpr int64_t kMostElements = 2048;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kEdgeIntegers[] = {INT64_MIN,
                                     INT64_MIN + 1,
                                     INT64_MAX,
                                     INT64_MAX - 1,
                                     INT64_MAX / 2 + 1,
                                     INT32_MIN,
                                     INT32_MAX,
                                     1LL << 31,
                                     1LL << 32,
                                     1LL << 40,
                                     (1LL << 32) + 1,
                                     -(1LL << 32),
                                     65536,
                                     1000,
                                     256,
                                     64,
                                     33,
                                     17};
constexpr float kEdgeFloats[] = {
    0,     -0.0F, 1,      -1,        0.5F,       2,
    1e-3F, 1e3F,  1e10F,  -1e10F,    1e38F,      1e-40F,
    3.7F,  1e19F, -1e19F, kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()};
// The string attributes' choices, of which the official cases leave some out.
constexpr const char* kWords[] = {
    "",           "SAME_UPPER",    "SAME_LOWER",    "VALID",      "NOTSET",
    "constant",   "reflect",       "edge",          "wrap",       "nearest",
    "linear",     "cubic",         "align_corners", "asymmetric", "tf_crop_and_resize",
    "not_larger", "border",        "reflection",    "add",        "mul",
    "max",        "min",           "mean",          "sum",        "none",
    "reverse",    "bidirectional", "...",           "ii->i",      "a...,...b",
    "ij,jk->ik",  "LEAF",          "BRANCH_LT",     "PROBIT"};

class Mutator {
 public:
  Mutator(pb::ModelProto& model, unsigned seed)
      : model_(model), graph_(*model.mutable_graph()), random_(seed) {}

  void mutate() {
    if (graph_.node_size() == 0 || model_.opset_import_size() == 0) return;
    pb::NodeProto& node = pick(*graph_.mutable_node());
    switch (below(12)) {
      case 0: return add_attribute(node);
      case 1:
      case 2:
      case 3:
        if (node.attribute_size() == 0) return add_attribute(node);
        return change_attribute(pick(*node.mutable_attribute()));
      case 4: return change_operands(node);
      case 5: return pick(*model_.mutable_opset_import()).set_version(1 + below(30));
      default:
        if (graph_.initializer_size() > 0) change_tensor(pick(*graph_.mutable_initializer()));
    }
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  template <class Items>
  auto pick(Items& items) -> decltype(items[0]) {
    return items[below(std::size(items))];
  }
  int64_t integer() { return below(4) == 0 ? pick(kEdgeIntegers) : below(12) - 3; }

  template <class List, class Draw>
  void change_list(List& list, const Draw& draw) {
    if (list.empty() || below(6) == 0) {
      for (int count = 1 + below(2); count > 0; --count) *list.Add() = draw();
    } else if (below(6) == 0) {
      list.RemoveLast();
    } else {
      pick(list) = draw();
    }
  }

  void change_attribute(pb::AttributeProto& attribute) {
    using Proto = pb::AttributeProto;
    switch (attribute.type()) {
      case Proto::INT: return attribute.set_i(integer());
      case Proto::FLOAT: return attribute.set_f(pick(kEdgeFloats));
      case Proto::STRING: return attribute.set_s(pick(kWords));
      case Proto::TENSOR: return change_tensor(*attribute.mutable_t());
      case Proto::INTS: return change_list(*attribute.mutable_ints(), [&] { return integer(); });
      case Proto::FLOATS:
        return change_list(*attribute.mutable_floats(), [&] { return pick(kEdgeFloats); });
      case Proto::STRINGS:
        return change_list(*attribute.mutable_strings(), [&] { return pick(kWords); });
      default: return;
    }
  }

  // Adds one that some version of the operator has, or removes it if it is there.
  void add_attribute(pb::NodeProto& node) {
    static Registry registry;
    [[maybe_unused]] static const bool filled = (registry.add_schemas(onnx_schema_table()), true);
    auto schemas = registry.schemas(qualified_name(node.domain(), node.op_type()));
    if (schemas.empty()) return;
    const Attributes& known = pick(schemas).attributes;
    if (known.size() == 0) return;
    const Attribute& chosen = known.begin()[below(known.size())];
    auto& attributes = *node.mutable_attribute();
    for (auto present = attributes.begin(); present != attributes.end(); ++present) {
      if (present->name() == chosen.name) return static_cast<void>(attributes.erase(present));
    }
    // The kinds, in the order of AttributeProto's types.
    const size_t type = std::string_view(" fistgFIS").find(static_cast<char>(chosen.kind));
    if (type == std::string_view::npos) return;
    pb::AttributeProto& added = *node.add_attribute();
    added.set_name(chosen.name);
    added.set_type(static_cast<pb::AttributeProto::AttributeType>(type));
    change_attribute(added);
  }

  void change_operands(pb::NodeProto& node) {
    const std::string fresh = "v" + std::to_string(random_());
    if (below(3) == 0) {
      node.add_output(fresh);
      graph_.add_output()->set_name(fresh);
    } else if (below(3) == 0 && node.output_size() > 1 && graph_.output_size() > 1) {
      const int dropped = below(std::min(node.output_size(), graph_.output_size()));
      node.set_output(dropped, "");
      graph_.mutable_output()->DeleteSubrange(dropped, 1);
    } else if (graph_.initializer_size() > 0) {
      pb::TensorProto copy = pick(*graph_.mutable_initializer());
      copy.set_name(fresh);
      if (below(2) == 0) change_type(copy, pb::TensorProto::INT64);
      *graph_.add_initializer() = copy;
      change_list(*node.mutable_input(), [&] { return below(3) == 0 ? "" : fresh; });
    }
  }

  void change_tensor(pb::TensorProto& tensor) {
    const int choice = below(10);
    if (choice < 4) return change_element(tensor);
    if (choice < 7) return change_shape(tensor);
    // Types and sizes mostly have to agree between inputs, so change them everywhere.
    const int old_type = tensor.data_type();
    const int new_type = 1 + below(below(2) == 0 ? 13 : kDTypeCount - 1);
    const int64_t old_size = tensor.dims().empty() ? 1 : pick(tensor.dims());
    const int64_t new_size = size();
    for (pb::TensorProto& other : *graph_.mutable_initializer()) {
      if (choice == 7 && other.data_type() == old_type) change_type(other, new_type);
      if (choice == 7) continue;
      std::ranges::replace(*other.mutable_dims(), old_size, new_size);
      fit_data(other);
    }
  }

  // A huge size stays only in a tensor that is empty.
  int64_t size() { return below(8) == 0 ? std::max<int64_t>(0, pick(kEdgeIntegers)) : below(6); }

  void change_shape(pb::TensorProto& tensor) {
    change_list(*tensor.mutable_dims(), [&] { return size(); });
    if (below(20) == 0) tensor.clear_dims();
    fit_data(tensor);
  }

  static void change_type(pb::TensorProto& tensor, int type) {
    tensor.set_data_type(type);
    fit_data(tensor);
  }

  template <class T>
  void overwrite(std::string& data, T value) {
    if (data.size() < sizeof(T)) return;
    std::memcpy(&data[below(data.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
  }

  void change_element(pb::TensorProto& tensor) {
    std::string& data = *tensor.mutable_raw_data();
    switch (tensor.data_type()) {
      case pb::TensorProto::INT64: return overwrite(data, integer());
      case pb::TensorProto::INT32: return overwrite(data, static_cast<int32_t>(integer()));
      case pb::TensorProto::FLOAT: return overwrite(data, pick(kEdgeFloats));
      case pb::TensorProto::DOUBLE: return overwrite<double>(data, pick(kEdgeFloats));
      case pb::TensorProto::STRING:
        if (tensor.string_data_size() > 0) pick(*tensor.mutable_string_data()) = pick(kWords);
        return;
      default: return overwrite(data, static_cast<uint8_t>(random_()));
    }
  }

  // Repeats or cuts the elements to fill the shape, after shrinking one that is too large.
  static void fit_data(pb::TensorProto& tensor) {
    if (tensor.data_type() <= 0 || tensor.data_type() >= kDTypeCount) return;
    auto& dims = *tensor.mutable_dims();
    int64_t count = std::ranges::count(dims, 0) > 0 ? 0 : 1;
    for (int64_t& dim : dims) {
      if (dim < 0 || (count > 0 && dim > kMostElements / count)) dim = 1;
      count *= dim;
    }
    const auto dtype = static_cast<DType>(tensor.data_type());
    if (dtype == DType::string) {
      while (tensor.string_data_size() < count) tensor.add_string_data("a b");
      while (tensor.string_data_size() > count) tensor.mutable_string_data()->RemoveLast();
      return;
    }
    std::string& data = *tensor.mutable_raw_data();
    const size_t bytes = (count * bits_of(dtype) + 7) / 8;
    while (!data.empty() && data.size() < bytes) data += data;
    data.resize(bytes);
  }

  pb::ModelProto& model_;
  pb::GraphProto& graph_;
  std::mt19937 random_;
};

}  // namespace
}  // namespace onnxrun::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  onnxrun::pb::ModelProto model;
  if (!model.ParseFromArray(data, static_cast<int>(size))) return size;
  onnxrun::fuzz::Mutator mutator(model, seed);
  for (unsigned count = 1 + seed % 2; count > 0; --count) mutator.mutate();
  return model.SerializeToArray(data, static_cast<int>(room)) ? model.GetCachedSize() : size;
}
