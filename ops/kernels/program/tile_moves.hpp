#pragma once

// Moves between memory and a Program's tiles. Sizes and steps are in bytes.

#include <cstddef>

namespace onnxrun {

// These two put `rows` rows of `length` bytes end to end, and may write up to a vector past them.
void copy_rows(const std::byte* source, size_t step, std::byte* target, size_t length, size_t rows);
/// Each row repeats one element of `width` bytes.
void splat_rows(const std::byte* source, size_t step, size_t width, std::byte* target,
                size_t length, size_t rows);

/// Copies from an aligned tile without bringing `target` into the cache. Meanwhile it prefetches as
/// much from a page beyond `input`, since the processor stops doing so while nothing is read.
void stream_out(const std::byte* tile, std::byte* target, size_t length, const void* input);
/// Makes this thread's streamed stores visible to the others.
void finish_streaming();

}  // namespace onnxrun
