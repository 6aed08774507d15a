#pragma once

// While a model loads, its large tensors stay in the file, so that weights which are packed or
// never used need not be copied.

#include <memory>
#include <span>

#include "onnxrun/tensor.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {

/// A possibly unaligned tensor over `bytes`. They are part of `file`, or if that is null, of memory
/// that lasts until the load ends.
Tensor make_file_view(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const MappedFile> file);
bool is_file_view(const Tensor& tensor);
Tensor copy_out_of_file(const Tensor& view);
/// If `tensor` is a view of a file, takes a part of it out of resident memory. It can still be
/// read.
void evict_from_memory(const Tensor& tensor, std::span<const std::byte> part);
/// Visits the bytes of any numeric tensor in order, so that a huge view is never resident at once.
void read_in_pieces(const Tensor& tensor, FunctionRef<void(std::span<const std::byte>)> visit);

}  // namespace onnxrun
