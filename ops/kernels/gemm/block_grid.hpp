#pragma once

#include <algorithm>

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/base/interruption.hpp"

namespace onnxrun {

/// Cuts a product's C into blocks that are as even as whole tiles and panels allow.
struct BlockGrid {
  /// The rows or the columns, in `parts` of whole units. The last unit may be short.
  struct Axis {
    size_t units() const { return ceil_div(length, unit); }
    size_t start(uint64_t part) const {
      return std::min<size_t>(length, units() * part / parts * unit);
    }

    size_t length;
    size_t unit;
    /// At most units().
    size_t parts = 1;
  };

  size_t count() const { return rows.parts * columns.parts; }

  /// In row-major order.
  Block operator[](size_t index) const {
    const size_t i = index / columns.parts;
    const size_t j = index % columns.parts;
    const size_t row = rows.start(i);
    const size_t column = columns.start(j);
    return {row, rows.start(i + 1) - row, column, columns.start(j + 1) - column};
  }

  /// Calls task(block, thread) for each: on the pool's threads, or without one on this thread.
  void for_each(ThreadPool* pool, FunctionRef<void(const Block&, size_t)> task) const {
    if (pool) {
      return pool->for_each(count(),
                            [&](size_t index, size_t thread) { task((*this)[index], thread); });
    }
    for (size_t index = 0; index < count(); ++index) {
      if (index > 0) check_interruption();
      task((*this)[index], 0);
    }
  }

  Axis rows;
  Axis columns;
};

}  // namespace onnxrun
