#include "ops/kernels/copy/indexed_copy.hpp"

#include "ops/kernels/copy/runs.hpp"

namespace onnxrun {
namespace {

template <class Run>
void gather(const std::byte* source, std::byte* target, std::span<const int64_t> offsets,
            size_t bytes) {
  bytes = run_bytes<Run>(bytes);
#pragma GCC unroll 4
  for (const int64_t offset : offsets) {
    Run::move(source + offset * bytes, target, bytes);
    target += bytes;
  }
}

template <class Run>
void scatter(const std::byte* source, std::byte* target, std::span<const int64_t> offsets,
             size_t bytes) {
  bytes = run_bytes<Run>(bytes);
  for (const int64_t offset : offsets) {
    Run::move(source, target + offset * bytes, bytes);
    source += bytes;
  }
}

}  // namespace

IndexedCopy choose_gather(DType dtype, size_t bytes) {
  return dispatch_run(dtype, bytes, []<class Run>(Run) { return &gather<Run>; });
}

IndexedCopy choose_scatter(DType dtype, size_t bytes) {
  return dispatch_run(dtype, bytes, []<class Run>(Run) { return &scatter<Run>; });
}

}  // namespace onnxrun
