#pragma once

#include <cstdint>

namespace onnxrun {

/// Finds where each row first or last has its value: its greatest or least element, or NaN.
void find_in_rows(const float* source, const float* values, int64_t* positions, int64_t count,
                  int64_t length, bool last);
/// The same for `count` adjacent columns, whose rows are `stride` apart. `length` fits 31 bits.
void find_in_columns(const float* source, const float* values, int64_t* positions, int64_t count,
                     int64_t length, int64_t stride, bool last);

}  // namespace onnxrun
