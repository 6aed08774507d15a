#pragma once

#include <memory>
#include <string>

#include "onnxrun/value.hpp"
#include "proto/external_data.hpp"
#include "proto/wire.hpp"

namespace onnxrun {

/// Throws unless `code` is a TensorProto.DataType that we know.
DType decode_dtype(int64_t code);
ValueType decode_type(const pb::TypeProto& type);

/// Turns the tensors of one parsed input into ours, whatever their encoding.
class TensorDecoder {
 public:
  /// `file` is what `wire` parsed, or null if that was memory. `unreadable` is as for
  /// with_parsed_model.
  TensorDecoder(const Wire& wire, std::shared_ptr<const MappedFile> file, ExternalData external,
                std::vector<std::string>* unreadable = nullptr)
      : wire_(wire),
        file_(std::move(file)),
        external_(std::move(external)),
        unreadable_(unreadable) {}

  /// A large result may be a view of its file; see file_view.hpp.
  Tensor view(const pb::TensorProto& tensor);
  Tensor copy(const pb::TensorProto& tensor);
  Tensor densify(const pb::SparseTensorProto& sparse);

 private:
  Tensor decode(const pb::TensorProto& tensor);
  Tensor decode_naming_errors(const pb::TensorProto& tensor);

  const Wire& wire_;
  std::shared_ptr<const MappedFile> file_;
  ExternalData external_;
  std::vector<std::string>* unreadable_;
};

/// Appends the tag and length that come before a field of bytes or a nested message.
void append_field_header(int field, size_t length, std::string& message);
/// Appends a serialised TensorProto to `message`.
void encode_tensor(const Tensor& tensor, const std::string& name, std::string& message);

}  // namespace onnxrun
