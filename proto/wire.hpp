#pragma once

#include <google/protobuf/arena.h>
#include <onnx/onnx-data.pb.h>
#include <onnx/onnx-ml.pb.h>

#include <optional>
#include <span>
#include <unordered_map>

namespace onnxrun {

/// How deeply graphs may nest in the bodies of If, Loop and the like.
inline constexpr int kMaxGraphDepth = 64;

using Bytes = std::span<const std::byte>;

/// Parses messages with the generated classes, except that a large raw_data stays where it is.
class Wire {
 public:
  Wire();

  /// Returns null if the bytes are no such message. The result lives as long as this and `bytes`.
  template <class Message>
  const Message* parse(Bytes bytes) {
    check_size(bytes);
    Message* message = Message::default_instance().New(&arena_);
    return merge(*message, bytes, 0) ? message : nullptr;
  }

  /// A tensor's raw_data if it was left in the input.
  std::optional<Bytes> lifted(const pb::TensorProto& tensor) const;

 private:
  static void check_size(Bytes bytes);
  template <class Message>
  bool merge(Message& message, Bytes bytes, int depth);

  // These take a large field of a message, if raw_data can lie within it.
  enum class Outcome : uint8_t { taken, declined, malformed };
  Outcome descend(pb::ModelProto& model, int field, Bytes bytes, int depth);
  Outcome descend(pb::GraphProto& graph, int field, Bytes bytes, int depth);
  Outcome descend(pb::NodeProto& node, int field, Bytes bytes, int depth);
  Outcome descend(pb::AttributeProto& attribute, int field, Bytes bytes, int depth);
  Outcome descend(pb::TensorProto& tensor, int field, Bytes bytes, int depth);
  Outcome descend(google::protobuf::MessageLite& other, int field, Bytes bytes, int depth);
  template <class Message>
  Outcome enter(Message* message, Bytes bytes, int depth);

  google::protobuf::Arena arena_;
  std::unordered_map<const pb::TensorProto*, Bytes> lifted_;
};

}  // namespace onnxrun
