#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "onnxrun/shape.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// A Program's tiles, on the stack. With the streams that pass through, they fit a level 1 cache.
inline constexpr size_t kProgramMemory = 24 << 10;
inline constexpr size_t kMaxProgramOperands = 384;

struct Instruction;

/// Applies one operation to `count` elements. `at` holds the address of each operand.
using Lanes = void (*)(const Instruction& instruction, std::byte* const* at, size_t count);

struct Instruction {
  /// Element i of an input is at index i & mask: a mask of 0 repeats one vector's worth.
  size_t mask(size_t input) const { return static_cast<size_t>(int64_t{masks[input]}); }

  Lanes lanes = nullptr;
  uint16_t output = 0;
  std::array<uint16_t, 3> inputs{};
  std::array<int8_t, 3> masks{};
  /// Whatever else `lanes` needs to know.
  std::array<uint8_t, 4> options{};
};

/// A short list of elementwise operations over one shape. It runs a cache-sized tile at a time, so
/// that however long it is, it passes over memory once. Running does not allocate.
class Program {
 public:
  using Operand = uint16_t;

  Program() = default;
  explicit Program(const Shape& shape) : shape_(shape), size_(shape.elements()) {}

  /// The array at `position` among those passed to run(). Its shape broadcasts to the program's.
  Operand input(size_t position, size_t width, const Shape& shape);
  /// The same for an array whose address does not change.
  Operand fixed(const void* data, size_t width, const Shape& shape);
  /// One element, which is copied.
  Operand constant(const void* element, size_t width);
  /// Appends an operation whose results are `width` bytes each.
  Operand emit(Lanes lanes, size_t width, std::span<const Operand> inputs,
               std::array<uint8_t, 4> options = {});
  /// Ends the program. Throws if it needs more working memory than a thread has.
  void finish(Operand result);

  size_t size() const { return size_; }
  /// Computes the elements [first, first + count) of `output`, which may be one of the inputs.
  void run(const void* const* inputs, void* output, size_t first, size_t count) const {
    run_tiles(inputs, output, first, count, false);
  }
  /// Computes all of `output`, on several threads if that pays.
  void run(const void* const* inputs, void* output, ThreadPool& pool) const;

 private:
  enum class Access : uint8_t {
    /// An array of the program's shape.
    dense,
    /// One element for all.
    single,
    /// An array that repeats along some axes, and that is read where it lies along the last.
    rows,
    /// An array that repeats along the last axis.
    row_constants,
    constant,
    temporary,
  };
  struct Source {
    Access access;
    uint8_t width;
    /// The axes along which it does not repeat, a bit each.
    uint16_t varies = 0;
    uint32_t position = 0;
    const void* address = nullptr;
    /// Where its tile lies in working memory, or for a constant, in `constants_`.
    uint32_t offset = 0;
  };
  struct alignas(kAlignment) Splat {
    std::array<std::byte, kAlignment> bytes;
  };
  class Tiles;

  Operand add(Source source);
  Operand add_array(size_t position, const void* data, size_t width, const Shape& shape);
  void merge_axes();
  void share_temporaries();
  void lay_out();
  void run_tiles(const void* const* inputs, void* output, size_t first, size_t count,
                 bool stream) const;

  Shape shape_;
  size_t size_ = 0;
  size_t tile_ = 0;
  size_t bytes_per_element_ = 0;
  /// Whether some input repeats, and whether rows are so short that a tile must span several.
  bool has_rows_ = false;
  bool short_rows_ = false;
  std::vector<Source> sources_;
  std::vector<Instruction> instructions_;
  std::vector<Splat> constants_;
};

}  // namespace onnxrun
