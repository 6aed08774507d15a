// Builds a Program: decides how each operand is read, and where its tiles lie.

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/kernels/program/program.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

// Long enough to hide the cost of a call, and short enough that memory traffic overlaps work.
constexpr size_t kTileBytes = 2048;
// A row shorter than this is cheaper to copy into a tile than to make the calls for.
constexpr int64_t kShortestDirectRow = 128;
constexpr size_t kSmallestTile = 64;

void copy_lanes(const Instruction& instruction, std::byte* const* at, size_t count) {
  const size_t width = instruction.options[0];
  std::byte* target = at[instruction.output];
  const std::byte* source = at[instruction.inputs[0]];
  if (instruction.mask(0) != 0) {
    std::memmove(target, source, count * width);
  } else {
    for (size_t done = 0; done < count * width; done += kAlignment) {
      std::memcpy(target + done, source, std::min(kAlignment, count * width - done));
    }
  }
}

}  // namespace

Program::Operand Program::add(Source source) {
  sources_.push_back(source);
  require(sources_.size() <= UINT16_MAX, "the elementwise program is too long");
  return sources_.size() - 1;
}

Program::Operand Program::add_array(size_t position, const void* data, size_t width,
                                    const Shape& shape) {
  Source source{Access::rows, static_cast<uint8_t>(width), 0, static_cast<uint32_t>(position),
                data};
  size_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) source.varies |= 1 << (shape_.size() - shape.size() + axis);
    count *= shape[axis];
  }
  if (count == 1) source.access = Access::single;
  if (count == size_) source.access = Access::dense;
  return add(source);
}

Program::Operand Program::input(size_t position, size_t width, const Shape& shape) {
  return add_array(position, nullptr, width, shape);
}

Program::Operand Program::fixed(const void* data, size_t width, const Shape& shape) {
  return add_array(0, data, width, shape);
}

Program::Operand Program::constant(const void* element, size_t width) {
  Splat& splat = constants_.emplace_back();
  for (size_t at = 0; at < kAlignment; at += width) std::memcpy(&splat.bytes[at], element, width);
  return add({.access = Access::constant,
              .width = static_cast<uint8_t>(width),
              .offset = static_cast<uint32_t>(constants_.size() - 1)});
}

Program::Operand Program::emit(Lanes lanes, size_t width, std::span<const Operand> inputs,
                               std::array<uint8_t, 4> options) {
  Instruction instruction{lanes, add({Access::temporary, static_cast<uint8_t>(width)})};
  instruction.inputs.fill(inputs[0]);
  std::ranges::copy(inputs, instruction.inputs.begin());
  instruction.options = options;
  return instructions_.emplace_back(instruction).output;
}

void Program::finish(Operand result) {
  if (instructions_.empty() || instructions_.back().output != result) {
    const uint8_t width = sources_[result].width;
    emit(copy_lanes, width, {&result, 1}, {width});
  }
  if (size_ == 0) return;
  merge_axes();
  share_temporaries();
  require(sources_.size() <= kMaxProgramOperands, "the elementwise program has too many operands");
  lay_out();
}

// Neighbouring axes become one wherever every input treats them alike.
void Program::merge_axes() {
  const auto repeats = [](const Source& source) { return source.access == Access::rows; };
  has_rows_ = std::ranges::any_of(sources_, repeats);
  if (!has_rows_) return;
  Shape merged;
  Shape origins;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] == 1) continue;
    const bool alike = !merged.empty() && std::ranges::all_of(sources_, [&](const Source& source) {
      return !repeats(source) ||
             (source.varies >> axis & 1) == (source.varies >> origins.back() & 1);
    });
    if (alike) {
      merged.back() *= shape_[axis];
    } else {
      merged.push_back(shape_[axis]);
      origins.push_back(static_cast<int64_t>(axis));
    }
  }
  shape_ = merged;
  short_rows_ = shape_.back() < kShortestDirectRow;
  for (Source& source : sources_) {
    if (!repeats(source)) continue;
    const uint16_t varies = std::exchange(source.varies, 0);
    for (size_t axis = 0; axis < merged.size(); ++axis) {
      source.varies |= (varies >> origins[axis] & 1) << axis;
    }
    if (source.varies >> (merged.size() - 1) == 0) source.access = Access::row_constants;
  }
}

// Renumbers the operands so that a temporary takes the place of one that is finished with. The
// program's output becomes the last operand.
void Program::share_temporaries() {
  std::vector<size_t> last_read(sources_.size());
  for (size_t step = 0; step < instructions_.size(); ++step) {
    for (const Operand input : instructions_[step].inputs) last_read[input] = step;
  }
  std::vector<Source> kept;
  std::vector<Operand> renamed(sources_.size());
  for (size_t operand = 0; operand < sources_.size(); ++operand) {
    renamed[operand] = kept.size();
    if (sources_[operand].access != Access::temporary) kept.push_back(sources_[operand]);
  }
  std::vector<Operand> vacant;
  for (size_t step = 0; step < instructions_.size(); ++step) {
    Instruction& instruction = instructions_[step];
    for (Operand& input : instruction.inputs) {
      if (sources_[input].access == Access::temporary && last_read[input] == step) {
        vacant.push_back(renamed[input]);
        last_read[input] = SIZE_MAX;
      }
      input = renamed[input];
    }
    const Source& made = sources_[instruction.output];
    const auto fits = [&](Operand operand) { return kept[operand].width == made.width; };
    const auto reused = std::ranges::find_if(vacant, fits);
    const bool is_new = reused == vacant.end() || step + 1 == instructions_.size();
    instruction.output = renamed[instruction.output] = is_new ? kept.size() : *reused;
    if (is_new) {
      kept.push_back(made);
    } else {
      vacant.erase(reused);
    }
  }
  sources_ = std::move(kept);
}

void Program::lay_out() {
  const auto is_splat = [&](const Source& source) {
    return source.access == Access::single || source.access == Access::constant ||
           (source.access == Access::row_constants && !short_rows_);
  };
  const auto has_tile = [&](const Source& source) {
    const bool repeats = source.access == Access::rows || source.access == Access::row_constants;
    return source.access == Access::temporary || (repeats && short_rows_);
  };
  for (Instruction& instruction : instructions_) {
    for (size_t input = 0; input < instruction.inputs.size(); ++input) {
      instruction.masks[input] = is_splat(sources_[instruction.inputs[input]]) ? 0 : -1;
    }
  }

  // Each tile is followed by a vector's worth of slack, which is also all that a splat takes.
  size_t tile_width = 0;
  size_t widest = 0;
  size_t slack = 0;
  for (const Source& source : sources_) {
    tile_width += has_tile(source) ? source.width : 0;
    widest = std::max<size_t>(widest, source.width);
    slack += has_tile(source) || is_splat(source) ? kAlignment : 0;
    bytes_per_element_ += source.access == Access::dense ? source.width : 0;
  }
  bytes_per_element_ += sources_.back().width;
  const size_t room = kProgramMemory - std::min(slack, kProgramMemory);
  tile_ = std::min(kTileBytes / widest, room / tile_width) / kSmallestTile * kSmallestTile;
  require(tile_ > 0, "the elementwise program has too many operands");

  uint32_t offset = 0;
  for (Source& source : sources_) {
    if (source.access == Access::constant || !(has_tile(source) || is_splat(source))) continue;
    source.offset = offset;
    offset += kAlignment + (has_tile(source) ? tile_ * source.width : 0);
  }
  // Tiles of whole rows let an input that is the same for every row be expanded just once.
  if (short_rows_ && tile_ >= shape_.back()) tile_ -= tile_ % shape_.back();
}

}  // namespace onnxrun
