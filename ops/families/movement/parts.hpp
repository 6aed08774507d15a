#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "ops/common/axes.hpp"
#include "ops/kernels/copy/plane_copy.hpp"
#include "ops/kernels/copy/runs.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

enum class Direction : uint8_t { join, cut };

/// Copies between a tensor and its parts along one axis. Narrow parts go a band of rows at a time,
/// so that the whole passes through the cache once and not once for each part.
class Parts {
 public:
  Parts(Direction direction, DType dtype, const AroundAxis& whole, std::span<const int64_t> lengths)
      : dtype_(dtype), direction_(direction), rows_(whole.outer) {
    const auto step = static_cast<int64_t>(whole.inner * size_of(dtype));
    row_bytes_ = whole.length * step;
    parts_.reserve(lengths.size());
    int64_t offset = 0;
    for (size_t index = 0; index < lengths.size(); ++index) {
      const int64_t bytes = lengths[index] * step;
      const CopyAxis rows = direction == Direction::join ? CopyAxis{rows_, bytes, row_bytes_}
                                                         : CopyAxis{rows_, row_bytes_, bytes};
      const Plane plane = {{1, 0, 0}, rows, bytes};
      if (bytes > 0) parts_.push_back({index, offset, plane, choose_plane_copy(dtype, plane)});
      offset += bytes;
    }
  }

  // Skips a part that nothing reads.
  void leave_out(size_t index) {
    std::erase_if(parts_, [index](const Part& part) { return part.index == index; });
  }

  // `part(index)` gives a part's elements.
  template <class Address>
  void copy(const std::byte* whole, const Address& part, ThreadPool& pool) const {
    if (interleaves()) return interleave(const_cast<std::byte*>(whole), part, pool);
    if (rows_ * row_bytes_ > kBandBytes) return copy_large(whole, part, pool);
    for (const Part& each : parts_) {
      const auto [source, target] = ends(whole + each.offset, part(each.index));
      each.copy(each.plane, source, target);
    }
  }

 private:
  static constexpr int64_t kBandBytes = 16 << 10;

  struct Part {
    size_t index;
    int64_t offset;
    Plane plane;
    PlaneCopy copy;
  };

  std::pair<const std::byte*, std::byte*> ends(const std::byte* whole,
                                               const std::byte* part) const {
    if (direction_ == Direction::cut) std::swap(whole, part);
    return {part, const_cast<std::byte*>(whole)};
  }

  // Joining single elements side by side is a transposition, once they are in one array.
  bool interleaves() const {
    if (rows_ < 256 || direction_ != Direction::join || parts_.size() > 64) return false;
    const int64_t bytes = parts_[0].plane.bytes;
    return bytes <= 4 && bytes != 3 && std::ranges::all_of(parts_, [bytes](const Part& each) {
             return each.plane.bytes == bytes;
           });
  }

  void interleave(std::byte* whole, FunctionRef<const std::byte*(size_t)> part,
                  ThreadPool& pool) const {
    const int64_t bytes = parts_[0].plane.bytes;
    const int64_t pitch = kBandBytes / std::ssize(parts_) / 64 * 64;
    const int64_t band = pitch / bytes;
    const Plane whole_band = {{band, bytes, row_bytes_}, {std::ssize(parts_), pitch, bytes}, bytes};
    const PlaneCopy transpose = choose_plane_copy(dtype_, whole_band);
    pool.for_ranges(ceil_div(rows_, band), 2 * run_cost(kBandBytes),
                    [&](int64_t task, int64_t last, size_t) {
                      alignas(kAlignment) std::byte gathered[kBandBytes];
                      for (Plane plane = whole_band; task < last; ++task) {
                        plane.rows.count = std::min(band, rows_ - task * band);
                        for (size_t i = 0; i < parts_.size(); ++i) {
                          std::memcpy(gathered + i * pitch, part(parts_[i].index) + task * pitch,
                                      plane.rows.count * bytes);
                        }
                        transpose(plane, gathered, whole + task * band * row_bytes_);
                      }
                    });
  }

  void copy_large(const std::byte* whole, FunctionRef<const std::byte*(size_t)> part,
                  ThreadPool& pool) const {
    // A task is a band of short rows, or a stretch of one long row.
    // With many parts, each should still get a few cache lines of it.
    const int64_t band =
        std::max<int64_t>(std::max<int64_t>(kBandBytes, 256 * parts_.size()) / row_bytes_, 1);
    const int64_t stretch = pool.threads() > 1 ? 4 * kBandBytes : row_bytes_;
    const int64_t stretches = ceil_div(row_bytes_, stretch);
    const double cost =
        band * (run_cost(std::min(stretch, row_bytes_)) + run_cost(0) * parts_.size());
    pool.for_ranges(
        ceil_div(rows_, band) * stretches, cost, [&](int64_t task, int64_t last, size_t) {
          for (; task < last; ++task) {
            const int64_t row = task / stretches * band;
            const int64_t begin = task % stretches * stretch;
            auto each = std::ranges::partition_point(parts_, [&](const Part& before) {
              return before.offset + before.plane.bytes <= begin;
            });
            for (; each != parts_.end() && each->offset < begin + stretch; ++each) {
              const int64_t skip = std::max<int64_t>(begin - each->offset, 0);
              Plane plane = each->plane;
              plane.columns.count = std::min(band, rows_ - row);
              plane.bytes = std::min(plane.bytes, begin + stretch - each->offset) - skip;
              const auto [source, target] =
                  ends(whole + row * row_bytes_ + each->offset + skip,
                       part(each->index) + row * each->plane.bytes + skip);
              const bool intact = plane.bytes == each->plane.bytes;
              (intact ? each->copy : choose_plane_copy(dtype_, plane))(plane, source, target);
            }
          }
        });
  }

  DType dtype_;
  Direction direction_;
  int64_t rows_;
  int64_t row_bytes_;
  std::vector<Part> parts_;
};

}  // namespace onnxrun
