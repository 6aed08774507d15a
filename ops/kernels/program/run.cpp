// Runs a Program, a tile at a time.

#include "ops/kernels/program/program.hpp"

#include <algorithm>

#include "ops/kernels/program/tile_moves.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {

// One thread's working memory, and the address of each operand's current tile.
class Program::Tiles {
 public:
  Tiles(const Program& program, const void* const* inputs) : program_(program), inputs_(inputs) {
    std::byte** address = at.data();
    for (const Source& source : program.sources_) {
      *address = &memory_[source.offset];
      if (source.access == Access::single) splat(base(source), source.width, *address);
      if (source.access == Access::constant) {
        *address = const_cast<std::byte*>(program.constants_[source.offset].bytes.data());
      }
      ++address;
    }
  }

  /// Brings in the elements [first, first + count) of each input.
  void load(size_t first, size_t count) {
    std::byte** address = at.data();
    for (const Source& source : program_.sources_) {
      if (source.access == Access::dense) {
        *address = base(source) + first * source.width;
      } else if (source.access == Access::rows || source.access == Access::row_constants) {
        load_repeating(source, first, count, *address);
      }
      ++address;
    }
  }

  std::array<std::byte*, kMaxProgramOperands> at;
  /// Whether the last tile began where a row does and was at least as long as this one.
  bool repeats_last_tile = false;

 private:
  std::byte* base(const Source& source) const {
    const void* data = source.address != nullptr ? source.address : inputs_[source.position];
    return static_cast<std::byte*>(const_cast<void*>(data));
  }

  // Where a source has the start of a row, in elements.
  size_t row_offset(const Source& source, size_t row) const {
    const Shape& shape = program_.shape_;
    size_t stride = source.access == Access::rows ? shape.back() : 1;
    size_t offset = 0;
    for (size_t axis = shape.size() - 1; axis-- > 0 && row > 0; row /= shape[axis]) {
      if ((source.varies >> axis & 1) == 0) continue;
      offset += row % shape[axis] * stride;
      stride *= shape[axis];
    }
    return offset;
  }

  void load_repeating(const Source& source, size_t first, size_t count, std::byte*& address) {
    const Shape& shape = program_.shape_;
    const size_t length = shape.back();
    const size_t width = source.width;
    const bool is_row = source.access == Access::rows;
    size_t row = first / length;
    size_t column = first - row * length;
    if (!program_.short_rows_) {
      std::byte* start = base(source) + row_offset(source, row) * width;
      if (!is_row) return splat(start, width, address);
      address = start + column * width;
      return;
    }
    if (repeats_last_tile && source.varies == 1 << (shape.size() - 1)) return;

    // Along the axis before the last, rows are evenly spaced.
    const size_t rows_axis = shape.size() - 2;
    const size_t row_step = (source.varies >> rows_axis & 1) * (is_row ? length : 1) * width;
    for (std::byte* target = address; count > 0;) {
      const std::byte* start = base(source) + row_offset(source, row) * width;
      const bool whole = column == 0 && count >= length;
      const size_t rows =
          whole ? std::min<size_t>(shape[rows_axis] - row % shape[rows_axis], count / length) : 1;
      const size_t taken = std::min(count, length - column);
      if (is_row) {
        copy_rows(start + column * width, row_step, target, taken * width, rows);
      } else {
        splat_rows(start, row_step, width, target, taken * width, rows);
      }
      target += rows * taken * width;
      count -= rows * taken;
      row += rows;
      column = 0;
    }
  }

  static void splat(const std::byte* element, size_t width, std::byte* target) {
    splat_rows(element, 0, width, target, kAlignment, 1);
  }

  const Program& program_;
  const void* const* inputs_;
  alignas(kAlignment) std::array<std::byte, kProgramMemory> memory_;
};

void Program::run_tiles(const void* const* inputs, void* output, size_t first, size_t count,
                        bool stream) const {
  Tiles tiles(*this, inputs);
  const size_t width = sources_.back().width;
  std::byte*& result = tiles.at[sources_.size() - 1];
  const bool needs_tiles = instructions_.size() > 1 || short_rows_ || stream;
  // With little to compute, short tiles keep reads and streamed writes in flight together.
  const size_t tile = stream && instructions_.size() == 1 ? std::min(tile_, 1024 / width) : tile_;
  const size_t row = has_rows_ ? shape_.back() : 0;

  for (const size_t end = first + count; first < end; first += count) {
    std::byte* target = static_cast<std::byte*>(output) + first * width;
    count = needs_tiles ? std::min(tile, end - first) : end - first;
    const size_t column = has_rows_ ? first % row : 0;
    if (has_rows_ && (!short_rows_ || column > 0)) count = std::min(count, row - column);
    // Streaming stores write whole cache lines, so the first tile ends where one begins.
    const size_t to_line = -reinterpret_cast<uintptr_t>(target) % kAlignment / width;
    if (stream && to_line > 0) count = std::min(count, to_line);

    tiles.load(first, count);
    tiles.repeats_last_tile = short_rows_ && column == 0 && count % row == 0;
    if (!stream) result = target;
    for (const Instruction& instruction : instructions_) {
      instruction.lanes(instruction, tiles.at.data(), count);
    }
    if (stream) stream_out(result, target, count * width, tiles.at[instructions_[0].inputs[0]]);
  }
  if (stream) finish_streaming();
}

void Program::run(const void* const* inputs, void* output, ThreadPool& pool) const {
  // Threads share out blocks that are whole cache lines of any type.
  constexpr size_t kBlock = 256;
  constexpr size_t kSurelyCached = size_t{4} << 20;
  constexpr double kNanosecondsPerByte = 0.008;
  if (size_ <= kBlock) return run_tiles(inputs, output, 0, size_, false);

  // An output that the cache cannot keep is best written past it, which saves reading it first.
  const size_t traffic = size_ * bytes_per_element_;
  bool stream = traffic > kSurelyCached && traffic > last_level_cache_bytes() && !has_rows_;
  for (const Source& source : sources_) {
    const bool is_input = source.access == Access::dense && source.address == nullptr;
    stream = stream && !(is_input && inputs[source.position] == output);
  }
  const size_t bytes = bytes_per_element_ + instructions_.size() * sources_.back().width;
  pool.for_ranges(ceil_div(size_, kBlock), kBlock * kNanosecondsPerByte * bytes,
                  [&](size_t first, size_t last, size_t /*thread*/) {
                    const size_t end = std::min(last * kBlock, size_);
                    run_tiles(inputs, output, first * kBlock, end - first * kBlock, stream);
                  });
}

}  // namespace onnxrun
