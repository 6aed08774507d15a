#include "ops/kernels/conv/leaks.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/kernels/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/leaks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

// A peak is the greatest magnitude of some floats, as its bits. These sort as the magnitudes do,
// with NaN above infinity.

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Bits = hn::RebindToSigned<Floats>;
using Peaks = hn::Vec<Bits>;

HWY_INLINE Peaks peaks_of(FloatVector x) { return hn::BitCast(Bits(), hn::Abs(x)); }

int32_t find_peak(const std::byte* floats, size_t count) {
  const Floats d;
  HWY_ALIGN float rest[kFloatLanes] = {};
  const auto at = [&](size_t i) HWY_ATTR { return peaks_of(load_bytes(d, floats + 4 * i)); };
  if (count < kFloatLanes) std::memcpy(rest, floats, count * sizeof(float));
  Peaks even = count < kFloatLanes ? peaks_of(hn::Load(d, rest)) : at(count - kFloatLanes);
  Peaks odd = count < kFloatLanes ? even : at(0);
  for (size_t i = kFloatLanes; i + kFloatLanes < count; i += 2 * kFloatLanes) {
    even = hn::Max(even, at(i));
    odd = hn::Max(odd, at(std::min(i + kFloatLanes, count - kFloatLanes)));
  }
  return hn::GetLane(hn::MaxOfLanes(Bits(), hn::Max(even, odd)));
}

// The peak of each of `count` consecutive rows of `length` floats, and the range of them all.
HWY_FLATTEN Interval find_row_peaks(const float* x, size_t count, size_t length, int32_t* peaks) {
  const Bits d;
  Peaks least = hn::Set(d, std::numeric_limits<int32_t>::max());
  Peaks most = hn::Zero(d);
  for (size_t first = 0; first < count; first += kFloatLanes) {
    // A vector for each of a vector's worth of rows. The last row makes up their number.
    Peaks rows[kFloatLanes];
    ONNXRUN_UNROLLED
    for (Peaks& row : rows) row = hn::Zero(d);
    const float* last = x + (count - 1) * length;
    for_each_vector(length, [&](size_t at, auto lanes) HWY_ATTR {
      const float* source = x + first * length;
      ONNXRUN_UNROLLED
      for (Peaks& row : rows) {
        row = hn::Max(row, peaks_of(lanes.load(source + at)));
        source = std::min(source + length, last);
      }
    });
    // Each round halves the vectors, and the lanes that a row has in them.
    ONNXRUN_UNROLLED
    for (size_t left = kFloatLanes / 2; left > 0; left /= 2) {
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < left; ++i) {
        rows[i] = hn::Max(hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]),
                          hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]));
      }
    }
    hn::StoreU(rows[0], d, peaks + first);
    least = hn::Min(least, rows[0]);
    most = hn::Max(most, rows[0]);
  }
  return {hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

// Beyond this the transforms, which magnify by up to 2^12 on each axis, might overflow.
constexpr int32_t kHighestPeak = std::bit_cast<int32_t>(0x1p100F);
// A tile's peak may be 2^7 times a window's. Winograd errs by up to 1e-5 of the former, and so by
// up to 1e-3 of the latter; a lone outlier makes that 1e-4. Adding to the exponent multiplies.
constexpr int32_t kHeadroom = 7 << 23;

int32_t find_peak(const void* floats, size_t count) {
  if (count == 0) return 0;
  return ONNXRUN_DISPATCH(find_peak)(static_cast<const std::byte*>(floats), count);
}

bool dwarfs(int64_t peak, int64_t other) { return peak > other + kHeadroom; }

// The peaks of one group's channels, for each pixel in some columns of a run's lines.
struct PeakMap {
  int32_t at(size_t line, int64_t column) const {
    return peaks[(line * columns.size() + column - columns.first) * groups];
  }

  const int32_t* peaks;
  Interval columns;
  size_t groups;
};

Interval input_columns(const ConvPlan& plan, const Window& window, Interval tiles) {
  const int64_t start = tiles.first * plan.advance - window.pads_begin.back();
  const int64_t end = start + (tiles.size() - 1) * plan.advance + plan.span;
  const int64_t width = window.input.back();
  return {std::clamp<int64_t>(start, 0, width), std::clamp<int64_t>(end, 0, width)};
}

// The staged lines that one output line reads.
int64_t window_height(const ConvPlan& plan) { return plan.staged_lines - plan.band_lines + 1; }

// Picks a few lines, so that each window has one of them.
bool is_sampled(const ConvPlan& plan, const TileRun& run, size_t line) {
  const int64_t height = window_height(plan);
  const bool is_cut = run.lines.size() < plan.staged_lines;
  return run.lines[line].tap % height == height - 1 ||
         (is_cut && (line == 0 || line + 1 == run.lines.size()));
}

bool tile_leaks(const ConvPlan& plan, const Window& window, const TileRun& run, const PeakMap& map,
                int64_t tile) {
  const Interval columns = input_columns(plan, window, {tile, tile + 1});
  int32_t peak = 0;
  for (size_t line = 0; line < run.lines.size(); ++line) {
    for (int64_t x = columns.first; x < columns.last; ++x) peak = std::max(peak, map.at(line, x));
  }
  if (peak > kHighestPeak) return true;
  if (plan.points() == 1) return false;

  // Even if every window covers an outlier, some give it next to no weight.
  size_t sampled = 0;
  size_t dwarfed = 0;
  for (size_t line = 0; line < run.lines.size(); ++line) {
    if (!is_sampled(plan, run, line)) continue;
    sampled += columns.size();
    for (int64_t x = columns.first; x < columns.last; ++x) dwarfed += dwarfs(peak, map.at(line, x));
  }
  if (dwarfed == 0) return false;
  if (2 * dwarfed >= sampled) return true;

  const size_t inner = window.rank() - 1;
  const int64_t height = window_height(plan);
  const auto window_is_dwarfed = [&](int64_t top, int64_t x) {
    const Interval taps = window.taps_inside(inner, x);
    for (size_t line = 0; line < run.lines.size(); ++line) {
      if (run.lines[line].tap < top || run.lines[line].tap >= top + height) continue;
      for (int64_t tap = taps.first; tap < taps.last; ++tap) {
        if (!dwarfs(peak, map.at(line, window.source(inner, x, tap)))) return false;
      }
    }
    return true;
  };
  const int64_t end = std::min<int64_t>((tile + 1) * plan.tile_outputs, window.output[inner]);
  for (size_t top = 0; top < run.output_lines; ++top) {
    for (int64_t x = tile * plan.tile_outputs; x < end; ++x) {
      if (window_is_dwarfed(top, x)) return true;
    }
  }
  return false;
}

}  // namespace

bool all_finite(const void* floats, size_t count) {
  return find_peak(floats, count) < std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
}

size_t peaks_size(const ConvPlan& plan, size_t tiles) {
  const size_t pixels = plan.staged_lines * ((tiles - 1) * plan.advance + plan.span);
  return pixels * plan.filters.groups + float_lanes();
}

void find_leaks(const ConvPlan& plan, const Window& window, const float* x, const TileRun& run,
                int32_t* peaks, bool* leaks) {
  std::fill_n(leaks, run.tiles.size(), false);
  const Interval columns = input_columns(plan, window, run.tiles);
  const size_t groups = plan.filters.groups;
  const size_t inputs = plan.filters.inputs;
  const size_t count = columns.size() * groups;
  const auto start_of = [&](const SourceLine& source) {
    return x + (source.line * window.input.back() + columns.first) * groups * inputs;
  };
  const auto map_line = [&](size_t line) {
    return ONNXRUN_DISPATCH(find_row_peaks)(start_of(run.lines[line]), count, inputs,
                                            peaks + line * count);
  };
  if (count == 0) return;

  // Nearly always, the sampled lines have no dwarfed pixel, and then no tile leaks.
  Interval range = {kHighestPeak, 0};
  for (size_t line = 0; line < run.lines.size(); ++line) {
    const Interval found =
        plan.points() > 1 && is_sampled(plan, run, line)
            ? map_line(line)
            : Interval{kHighestPeak, find_peak(start_of(run.lines[line]), count * inputs)};
    range = {std::min(range.first, found.first), std::max(range.last, found.last)};
  }
  if (range.last <= kHighestPeak && !dwarfs(range.last, range.first)) return;

  for (size_t line = 0; line < run.lines.size(); ++line) map_line(line);
  for (int64_t tile = run.tiles.first; tile < run.tiles.last; ++tile, ++leaks) {
    for (size_t group = 0; group < groups && !*leaks; ++group) {
      *leaks = tile_leaks(plan, window, run, {peaks + group, columns, groups}, tile);
    }
  }
}

}  // namespace onnxrun
#endif
