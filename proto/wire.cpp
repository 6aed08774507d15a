#include "proto/wire.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>

#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Below a page, copying costs less than keeping track.
constexpr size_t kLargeField = 4096;
// A body is a graph in an attribute in a node. The rest is room for the types in the deepest one.
constexpr int kMaxMessageDepth = 3 * kMaxGraphDepth + 16;

const uint8_t* start_of(Bytes bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

bool merge_whole(google::protobuf::MessageLite& message, Bytes bytes, int depth) {
  CodedInputStream stream(start_of(bytes), static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth - depth);
  return bytes.empty() || (message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage());
}

google::protobuf::ArenaOptions arena_options() {
  google::protobuf::ArenaOptions options;
  options.start_block_size = size_t{8} << 10;
  options.max_block_size = size_t{1} << 20;
  return options;
}

}  // namespace

Wire::Wire() : arena_(arena_options()) {}

void Wire::check_size(Bytes bytes) {
  require(bytes.size() <= std::numeric_limits<int>::max(),
          "it exceeds protobuf's limit of 2 GB; larger models keep their weights as external data");
}

std::optional<Bytes> Wire::lifted(const pb::TensorProto& tensor) const {
  const auto found = lifted_.find(&tensor);
  return found == lifted_.end() ? std::nullopt : std::optional(found->second);
}

template <class Message>
bool Wire::merge(Message& message, Bytes bytes, int depth) {
  require(depth < kMaxMessageDepth, "its graphs are nested more than {} deep", kMaxGraphDepth);
  CodedInputStream stream(start_of(bytes), static_cast<int>(bytes.size()));
  size_t merged = 0;
  for (size_t start = 0; start + kLargeField <= bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int length = 0;
    if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return false;
    if (length < kLargeField) continue;

    // Repeated fields keep their order if all that comes before is merged first.
    if (!merge_whole(message, bytes.subspan(merged, start - merged), depth)) return false;
    const size_t end = stream.CurrentPosition();
    const Outcome outcome = descend(message, WireFormatLite::GetTagFieldNumber(tag),
                                    bytes.subspan(end - length, length), depth + 1);
    if (outcome == Outcome::malformed) return false;
    merged = outcome == Outcome::taken ? end : start;
  }
  return merge_whole(message, bytes.subspan(merged), depth);
}

template <class Message>
Wire::Outcome Wire::enter(Message* message, Bytes bytes, int depth) {
  return merge(*message, bytes, depth) ? Outcome::taken : Outcome::malformed;
}

Wire::Outcome Wire::descend(pb::ModelProto& model, int field, Bytes bytes, int depth) {
  if (field != pb::ModelProto::kGraphFieldNumber) return Outcome::declined;
  return enter(model.mutable_graph(), bytes, depth);
}

Wire::Outcome Wire::descend(pb::GraphProto& graph, int field, Bytes bytes, int depth) {
  if (field == pb::GraphProto::kNodeFieldNumber) return enter(graph.add_node(), bytes, depth);
  if (field != pb::GraphProto::kInitializerFieldNumber) return Outcome::declined;
  return enter(graph.add_initializer(), bytes, depth);
}

Wire::Outcome Wire::descend(pb::NodeProto& node, int field, Bytes bytes, int depth) {
  if (field != pb::NodeProto::kAttributeFieldNumber) return Outcome::declined;
  return enter(node.add_attribute(), bytes, depth);
}

Wire::Outcome Wire::descend(pb::AttributeProto& attribute, int field, Bytes bytes, int depth) {
  if (field == pb::AttributeProto::kTFieldNumber) return enter(attribute.mutable_t(), bytes, depth);
  if (field != pb::AttributeProto::kGFieldNumber) return Outcome::declined;
  return enter(attribute.mutable_g(), bytes, depth);
}

Wire::Outcome Wire::descend(pb::TensorProto& tensor, int field, Bytes bytes, int /*depth*/) {
  if (field != pb::TensorProto::kRawDataFieldNumber) return Outcome::declined;
  lifted_[&tensor] = bytes;
  return Outcome::taken;
}

Wire::Outcome Wire::descend(google::protobuf::MessageLite& /*other*/, int /*field*/,
                            Bytes /*bytes*/, int /*depth*/) {
  return Outcome::declined;
}

template bool Wire::merge(pb::ModelProto&, Bytes, int);
template bool Wire::merge(pb::TensorProto&, Bytes, int);
template bool Wire::merge(pb::SequenceProto&, Bytes, int);
template bool Wire::merge(pb::MapProto&, Bytes, int);
template bool Wire::merge(pb::OptionalProto&, Bytes, int);

}  // namespace onnxrun
