// Small models whose inputs are all initializers, as node_mutator.cpp changes them. Each runs with
// all of these as inputs, and with only the first, since kernels treat constants differently.

#include <onnx/onnx-ml.pb.h>

#include <deque>

#include "limited.hpp"

namespace onnxrun::fuzz {
namespace {

// Memory of exactly a tensor's size, so that AddressSanitizer sees the first byte past its end.
class TightMemory {
 public:
  Value copy_of(const Value& value) {
    if (!value.is_tensor() || value.dtype() == DType::string) return value;
    const Tensor& tensor = value.tensor();
    const auto& block = blocks_.emplace_back(tensor.bytes(), tensor.bytes() + tensor.byte_size());
    return block.empty() ? value : Tensor::view(tensor.dtype(), tensor.shape(), block.data());
  }

 private:
  std::deque<std::vector<std::byte>> blocks_;
};

void run_with_inputs(pb::ModelProto proto, int input_count) {
  TightMemory memory;
  std::vector<Value> inputs;
  pb::GraphProto& graph = *proto.mutable_graph();
  graph.clear_input();
  for (int i = 0; i < input_count; ++i) {
    const std::string file = graph.initializer(i).SerializeAsString();
    const NamedValue input = parse_value(std::as_bytes(std::span(file)), {});
    inputs.push_back(memory.copy_of(input.value));
    pb::ValueInfoProto& declared = *graph.add_input();
    declared.set_name(input.name);
    declared.mutable_type()->mutable_tensor_type()->set_elem_type(graph.initializer(i).data_type());
  }
  graph.mutable_initializer()->DeleteSubrange(0, input_count);

  const std::string file = proto.SerializeAsString();
  const Model model = Model::load(std::as_bytes(std::span(file)), limited_load(true));
  Session session(model, limited_session());
  std::vector<Value> outputs(model.outputs().size());
  allowing_errors([&] { session.run(inputs, outputs); });
  for (Value& output : outputs) output = memory.copy_of(output);
  session.run(inputs, outputs);
}

}  // namespace
}  // namespace onnxrun::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxrun;
  pb::ModelProto proto;
  if (!proto.ParseFromArray(data, static_cast<int>(size))) return 0;
  const int count = proto.graph().initializer_size();
  fuzz::allowing_errors([&] { fuzz::run_with_inputs(proto, count); });
  if (count > 1) fuzz::allowing_errors([&] { fuzz::run_with_inputs(proto, 1); });
  return 0;
}
