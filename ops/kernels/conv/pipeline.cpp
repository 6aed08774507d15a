#include "ops/kernels/conv/pipeline.hpp"

#include <algorithm>

#include "ops/kernels/conv/im2col.hpp"
#include "ops/kernels/conv/leaks.hpp"
#include "ops/kernels/conv/winograd.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/system.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

constexpr size_t kLineFloats = kAlignment / sizeof(float);

// The rows of a panel whose weights are transformed at a time.
constexpr size_t kTransformedDepth = 64;

// An odd number of cache lines, so that arrays this far apart do not compete for the same sets.
size_t odd_lines(size_t floats) { return (ceil_div(floats, kLineFloats) | 1) * kLineFloats; }

size_t bias_point(const ConvMethod& method) {
  return (method.outer_points > 1 ? kBiasPoint * method.inner_points : 0) +
         (method.inner_points > 1 ? kBiasPoint : 0);
}

}  // namespace

struct ConvPipeline::Segment {
  size_t band;
  size_t tile;
  size_t tiles;
  /// Its first row of the products, counted over the whole convolution.
  size_t row;
  // With an outer transform: the image, and the first of the band's lines in it.
  size_t image;
  int64_t line;
  /// How many of the band's lines lie inside the output.
  size_t lines = 1;
};

// The work on one block, and the memory for it.
struct ConvPipeline::Job {
  const ConvOperands& operands;
  const float* bias;
  const float* zeros;
  std::byte* thread_memory;
  size_t first_segment;
  size_t segments;
  size_t first_row;
  size_t rows;
  float* staged;
  float* products;
  size_t* row_offsets;
  /// For each tile, whether it is to be computed again.
  bool* leaks;
};

ConvPipeline::ConvPipeline(const ConvPlan& plan, const Window& window, size_t threads)
    : plan_(plan),
      window_(window),
      threads_(threads),
      channels_(plan.filters.groups * plan.filters.inputs),
      results_(plan.filters.groups * plan.filters.outputs) {
  constexpr double kMaxStagedFloats = 1e12;
  require(static_cast<double>(plan.span + plan.advance) * plan.staged_lines * channels_ <
              kMaxStagedFloats,
          "the window is too large");
  checked_product(plan.span + plan.advance, plan.staged_lines, channels_, sizeof(float));
  if (plan.transforms_in_cache()) filter_points_.emplace(plan, window);
  divide_work();
  lay_out_scratch();
  // The taps of a line are one piece if nothing lies between them.
  const size_t dilation = window.dilations.back();
  const size_t inner_pieces = plan.filters.groups == 1 && dilation == 1 ? 1 : plan.inner_taps;
  for (size_t outer = 0; outer < plan.outer_taps; ++outer) {
    for (size_t inner = 0; inner < inner_pieces; ++inner) {
      pieces_.push_back(outer * plan.method.inner_points * staged_stride_ +
                        inner * dilation * channels_);
    }
  }
}

void ConvPipeline::divide_work() {
  // In floats: what a block should take of the second-level cache, and a segment, between its two
  // transforms, of the first.
  const size_t cache_floats = level2_cache_bytes() / sizeof(float);
  const size_t block_floats = cache_floats * 3 / 16;
  constexpr size_t kSegmentFloats = 3 << 10;
  // Weights beyond these sizes come from the last cache, or from memory, once for each block.
  const size_t near_weights = cache_floats * 5 / 8;
  constexpr size_t kFarWeights = 1 << 20;
  // A row spends 1/32 of a cycle on each weight, and fetching one takes about 1 cycle from memory,
  // 3/8 from the last cache and 3/16 from level 2. Three times the fetch's time hides it well.
  constexpr size_t kRowsPerMemoryFetch = 3 * 32;
  constexpr size_t kRowsPerFarFetch = 3 * 32 * 3 / 8;
  constexpr size_t kRowsPerNearFetch = 3 * 32 * 3 / 16;
  // Threads with blocks of their own each fetch all the weights. That beats the three barriers of a
  // shared block if their rows outlast a fetch from the last cache, or else fill a register tile.
  constexpr size_t kOwnRowsIfFar = 16;
  constexpr size_t kOwnRowsIfNear = 6;
  // Ten microseconds: less is not worth waking a thread.
  constexpr double kLeastSharedCycles = 30'000;

  if (plan_.cost({.constant = true}) < kLeastSharedCycles) threads_ = 1;
  const size_t weights = plan_.weights_size();
  const size_t tile_floats = plan_.staged_lines * plan_.advance * channels_ + 1;
  const size_t least_rows = weights > kFarWeights    ? kRowsPerMemoryFetch
                            : weights > near_weights ? kRowsPerFarFetch
                                                     : kRowsPerNearFetch;
  const size_t row_floats =
      (plan_.method.inner_points > 1 ? plan_.staged_lines * plan_.span * channels_ : tile_floats) /
          plan_.tile_rows +
      plan_.points() * plan_.filters.groups * plan_.columns;
  // A block also spans the window, or staging would mostly copy the margins.
  const size_t block_rows =
      std::max({block_floats / row_floats, least_rows, plan_.span / plan_.advance});
  const size_t rows = plan_.rows();

  blocks_ = std::max<size_t>(rows / block_rows, 1);
  shared_ = threads_ > 1 && rows / threads_ < (weights > kFarWeights    ? least_rows
                                               : weights > near_weights ? kOwnRowsIfFar
                                                                        : kOwnRowsIfNear);
  if (filter_points_) {
    blocks_ = 1;
    shared_ = threads_ > 1;
  }
  if (!shared_) blocks_ = round_up(blocks_, threads_);

  size_t segment_tiles = ceil_div(plan_.bands * plan_.tiles, std::max(blocks_, threads_));
  // Bands that do not divide evenly among few blocks are cut finer.
  if (plan_.bands > 1 && blocks_ > 1) segment_tiles = ceil_div(segment_tiles, 2);
  if (plan_.method.inner_points > 1) {
    segment_tiles = std::min(segment_tiles, std::max<size_t>(kSegmentFloats / tile_floats, 4));
  }
  segments_per_band_ = ceil_div(plan_.tiles, segment_tiles);
  segment_tiles_ = ceil_div(plan_.tiles, segments_per_band_);
  segments_per_band_ = ceil_div(plan_.tiles, segment_tiles_);
  blocks_ = std::min(blocks_, plan_.bands * segments_per_band_);
}

void ConvPipeline::lay_out_scratch() {
  const ConvMethod& method = plan_.method;
  const size_t segments = ceil_div(plan_.bands * segments_per_band_, blocks_);
  const size_t rows = segments * segment_tiles_ * plan_.tile_rows;
  line_size_ = odd_lines(((segment_tiles_ - 1) * plan_.advance + plan_.span) * channels_);
  staged_stride_ = odd_lines(method.inner_points > 1 ? rows * channels_ : segments * line_size_);
  if (!method.is_direct()) product_stride_ = odd_lines(rows * results_ * method.widening);
  if (method.inner_points > 1) {
    temporary_size_ =
        std::max(plan_.staged_lines * line_size_,
                 method.outer_points * odd_lines(segment_tiles_ * plan_.tile_outputs * results_));
  }
  if (filter_points_) {
    temporary_size_ = std::max(temporary_size_,
                               method.inner_points * odd_lines(kTransformedDepth * panel_width()));
  }
  const size_t floats = checked_product(plan_.staged_lines, method.inner_points, staged_stride_) +
                        checked_product(plan_.points(), product_stride_);
  offsets_bytes_ = round_up(rows * sizeof(size_t), kAlignment);
  block_bytes_ =
      checked_product(floats, sizeof(float)) + offsets_bytes_ + round_up(rows, kAlignment);
  if (!method.is_direct())
    spare_size_ =
        odd_lines(std::max(peaks_size(plan_, segment_tiles_), im2col_size(plan_.filters, window_)));
  thread_bytes_ = (temporary_size_ + spare_size_) * sizeof(float) +
                  round_up(plan_.staged_lines * sizeof(SourceLine), kAlignment);
  checked_product(shared_ ? 1 : threads_, block_bytes_);
  if (method.outer_points > 1) zero_bytes_ = line_size_ * sizeof(float);
}

ConvPipeline::Segment ConvPipeline::segment_at(size_t index) const {
  Segment segment{.band = index / segments_per_band_,
                  .tile = index % segments_per_band_ * segment_tiles_};
  segment.tiles = std::min(segment_tiles_, plan_.tiles - segment.tile);
  segment.row = (segment.band * plan_.tiles + segment.tile) * plan_.tile_rows;
  if (plan_.method.outer_points > 1) {
    const size_t dilation = window_.dilations[0];
    const size_t height = plan_.band_lines * dilation;
    const size_t stacks = ceil_div<size_t>(window_.output[0], height);
    const size_t stack = segment.band / dilation;
    segment.image = stack / stacks;
    segment.line = stack % stacks * height + segment.band % dilation;
    const int64_t left = std::max<int64_t>(window_.output[0] - segment.line, 0);
    segment.lines = std::min(plan_.band_lines, ceil_div<size_t>(left, dilation));
  }
  return segment;
}

// Lists the staged lines that are not padding, and returns how many there are.
size_t ConvPipeline::list_lines(const Segment& segment, SourceLine* lines) const {
  if (plan_.method.outer_points == 1) return source_lines(window_, segment.band, lines);
  const int64_t height = window_.input[0];
  size_t count = 0;
  for (int64_t tap = 0; tap < plan_.staged_lines; ++tap) {
    const int64_t y = window_.source(0, segment.line, tap);
    if (y >= 0 && y < height)
      lines[count++] = {tap, static_cast<int64_t>(segment.image) * height + y};
  }
  return count;
}

// Writes the segment's part of each staged line, with its padding.
void ConvPipeline::stage_lines(const Job& job, const Segment& segment,
                               std::span<const SourceLine> lines, float* target,
                               size_t stride) const {
  const int64_t width = window_.input.back();
  const int64_t start = segment.tile * plan_.advance - window_.pads_begin.back();
  const int64_t pixels = (segment.tiles - 1) * plan_.advance + plan_.span;
  const int64_t before = std::clamp<int64_t>(-start, 0, pixels);
  const int64_t inside = std::clamp<int64_t>(width - start - before, 0, pixels - before);
  const auto line_at = [&](int64_t line) {
    return job.operands.x + (line * width + (inside > 0 ? start + before : 0)) * channels_;
  };
  const auto clear = [&](size_t line, size_t first, size_t last) {
    std::fill(target + line * stride + first * channels_, target + line * stride + last * channels_,
              0.0F);
  };
  for (size_t line = 0; inside < pixels && line < plan_.staged_lines; ++line) {
    clear(line, 0, before);
    clear(line, before + inside, pixels);
  }

  InputTransform transform{.target = target + before * channels_,
                           .point_stride = stride,
                           .length = static_cast<size_t>(inside) * channels_,
                           .slope = job.operands.slope};
  if (plan_.method.outer_points > 1) {
    std::fill_n(transform.sources, plan_.staged_lines, job.zeros);
    for (const SourceLine& source : lines) transform.sources[source.tap] = line_at(source.line);
    return transform_input(plan_.method.outer_points, transform);
  }
  auto source = lines.begin();
  for (size_t tap = 0; tap < plan_.staged_lines; ++tap, transform.target += stride) {
    if (source == lines.end() || source->tap != tap) {
      clear(tap, before, before + inside);
    } else {
      transform.sources[0] = line_at((source++)->line);
      transform_input(1, transform);
    }
  }
}

void ConvPipeline::stage(const Job& job, size_t index, size_t thread) const {
  const Segment segment = segment_at(job.first_segment + index);
  const size_t row = segment.row - job.first_row;
  const size_t points = plan_.method.inner_points;
  auto* lines = reinterpret_cast<float*>(job.thread_memory + thread * thread_bytes_);
  auto* list = reinterpret_cast<SourceLine*>(lines + temporary_size_ + spare_size_);
  const std::span<const SourceLine> sources(list, list_lines(segment, list));
  const auto look_for_leaks = [&] {
    const auto first = static_cast<int64_t>(segment.tile);
    find_leaks(plan_, window_, job.operands.x,
               {sources, segment.lines, {first, first + static_cast<int64_t>(segment.tiles)}},
               reinterpret_cast<int32_t*>(lines + temporary_size_), job.leaks + row);
  };
  if (points == 1) {
    for (size_t tile = 0; tile < segment.tiles; ++tile) {
      job.row_offsets[row + tile] = index * line_size_ + tile * plan_.advance * channels_;
    }
    stage_lines(job, segment, sources, job.staged + index * line_size_, staged_stride_);
    if (!plan_.method.is_direct()) look_for_leaks();
    return;
  }
  stage_lines(job, segment, sources, lines, line_size_);
  look_for_leaks();
  const size_t length = plan_.tile_rows * channels_;
  InputTransform transform{.point_stride = staged_stride_,
                           .length = length,
                           .repeats = segment.tiles,
                           .source_step = plan_.advance * channels_,
                           .target_step = length};
  for (size_t line = 0; line < plan_.staged_lines; ++line) {
    for (size_t i = 0; i < points; ++i)
      transform.sources[i] = lines + line * line_size_ + i * length;
    transform.target = job.staged + line * points * staged_stride_ + row * channels_;
    transform_input(points, transform);
  }
}

// Computes the product of one point and group.
void ConvPipeline::multiply_point(const Job& job, size_t index, size_t thread,
                                  ThreadPool* pool) const {
  const ConvOperands& operands = job.operands;
  const ConvMethod& method = plan_.method;
  const size_t groups = plan_.filters.groups;
  const size_t point = index / groups;
  const size_t column = index % groups * plan_.columns;

  const size_t matrix_size = plan_.matrix_size();
  const float* matrix = operands.weights + index * matrix_size;
  Product product{
      .rows = job.rows,
      .a = job.staged + point * staged_stride_ + index % groups * plan_.filters.inputs,
      .a_stride = channels_,
      .b = {matrix, plan_.depth, plan_.columns},
      .c = job.products + point * product_stride_ + column,
      .c_stride = groups * plan_.columns,
      .bias = job.bias && point == bias_point(method) ? job.bias + column : nullptr,
      .row_offsets = method.inner_points == 1 ? job.row_offsets : nullptr,
      .pieces = pieces_,
  };
  if (index + 1 < plan_.points() * groups) {
    product.upcoming = {matrix + matrix_size, std::min(matrix_size, plan_.depth * panel_width())};
  }
  const auto finish = [&](const Block& block, size_t helper) {
    operands.finish({job.first_row + block.row, block.rows, column + block.column, block.columns},
                    pool ? helper : thread);
  };
  if (method.is_direct()) {
    product.c = operands.y + job.first_row * operands.y_stride + column;
    product.c_stride = operands.y_stride;
    if (operands.addend) product.addend = operands.addend + job.first_row * results_ + column;
    product.addend_stride = results_;
    product.clamp = operands.clamp;
    if (operands.finish) product.finish = finish;
  }
  pool ? multiply(product, *pool) : multiply(product);
}

// Computes one panel of every point's product, making its weights from the filters on the way.
void ConvPipeline::multiply_panel(const Job& job, size_t panel, size_t thread) const {
  const size_t column = panel * panel_width();
  const size_t columns = std::min(panel_width(), results_ - column);
  const size_t width = round_up(columns, float_lanes());
  const size_t taps = plan_.filters.taps;
  const size_t tap_size = channels_ * width;
  const float* filters = job.operands.weights + column * taps * channels_;
  const size_t next_width =
      std::min(panel_width(), round_up(results_, float_lanes()) - column - width);
  auto* weights = reinterpret_cast<float*>(job.thread_memory + thread * thread_bytes_);
  const size_t stride = odd_lines(kTransformedDepth * width);
  for (size_t first = 0; first < channels_; first += kTransformedDepth) {
    const size_t depth = std::min(kTransformedDepth, channels_ - first);
    filter_points_->transform(0, filters + first * width, tap_size, depth * width, weights, stride);
    for (size_t point = 0; point < plan_.points(); ++point) {
      float* c = job.products + point * product_stride_ + column;
      Product product{
          .rows = job.rows,
          .a = job.staged + point * staged_stride_ + first,
          .a_stride = channels_,
          .b = {weights + point * stride, depth, columns},
          .c = c,
          .c_stride = results_,
          .bias = job.bias && first == 0 && point == kBiasPoint ? job.bias + column : nullptr,
          .addend = first > 0 ? c : nullptr,
          .addend_stride = results_};
      // Each product fetches one tap of the next stretch, or else of the next panel.
      if (point < taps && first + depth < channels_) {
        product.upcoming = {filters + point * tap_size + (first + depth) * width, depth * width};
      } else if (point < taps) {
        product.upcoming = {filters + taps * tap_size + point * channels_ * next_width,
                            depth * next_width};
      }
      multiply(product);
    }
  }
}

// Turns a segment's rows of the products into pixels of the output.
void ConvPipeline::emit(const Job& job, size_t index, size_t thread) const {
  const ConvOperands& operands = job.operands;
  const ConvMethod& method = plan_.method;
  const Segment segment = segment_at(job.first_segment + index);
  const float* source = job.products + (segment.row - job.first_row) * results_ * method.widening;
  size_t stride = product_stride_;
  auto* lines = reinterpret_cast<float*>(job.thread_memory + thread * thread_bytes_);
  if (segment.lines == 0) return;
  if (method.inner_points > 1) {
    const size_t length = plan_.tile_rows * results_;
    const size_t outputs = plan_.tile_outputs / plan_.tile_rows;
    stride = odd_lines(segment.tiles * outputs * length);
    for (size_t line = 0; line < method.outer_points; ++line) {
      transform_output(method.inner_points,
                       {.source = source + line * method.inner_points * product_stride_,
                        .point_stride = product_stride_,
                        .outputs = outputs,
                        .kept = outputs,
                        .target = lines + line * stride,
                        .output_stride = length,
                        .length = length,
                        .repeats = segment.tiles,
                        .source_step = length,
                        .target_step = outputs * length});
    }
    source = lines;
  }

  const size_t width = window_.output.back();
  const size_t x = segment.tile * plan_.tile_outputs;
  const size_t pixels = std::min(segment.tiles * plan_.tile_outputs, width - x);
  const size_t line =
      method.outer_points > 1 ? segment.image * window_.output[0] + segment.line : segment.band;
  const size_t line_step = window_.dilations[0] * width;
  const bool dense = operands.y_stride == results_;
  // Each stretch of tiles either leaks throughout, or not at all.
  const bool* leaks = job.leaks + (segment.row - job.first_row);
  for (size_t tile = 0, end = 0; tile < segment.tiles; tile = end) {
    end = std::find(leaks + tile, leaks + segment.tiles, !leaks[tile]) - leaks;
    const size_t skipped = tile * plan_.tile_outputs;
    const size_t count = std::min(end * plan_.tile_outputs, pixels) - skipped;
    const size_t pixel = line * width + x + skipped;
    for (size_t i = 0; leaks[tile] && i < segment.lines; ++i) {
      convolve_pixels(plan_.filters, window_, operands, pixel + i * line_step, count,
                      lines + temporary_size_);
    }
    if (leaks[tile]) continue;
    transform_output(method.outer_points,
                     {.source = source + skipped * results_,
                      .point_stride = stride,
                      .outputs = plan_.band_lines,
                      .kept = segment.lines,
                      .target = operands.y + pixel * operands.y_stride,
                      .output_stride = line_step * operands.y_stride,
                      .length = dense ? count * results_ : results_,
                      .repeats = dense ? 1 : count,
                      .source_step = results_,
                      .target_step = operands.y_stride,
                      .addend = operands.addend ? operands.addend + pixel * results_ : nullptr,
                      .addend_stride = line_step * results_,
                      .clamp = operands.clamp});
  }
  for (size_t i = 0; operands.finish && i < segment.lines; ++i) {
    operands.finish({line * width + x + i * line_step, pixels, 0, results_}, thread);
  }
}

// With a pool, each of the three phases is shared between its threads.
void ConvPipeline::run_block(const Job& job, size_t thread, ThreadPool* pool) const {
  const auto each = [&](size_t count, FunctionRef<void(size_t, size_t)> body) {
    if (pool) return pool->for_each(count, body);
    for (size_t index = 0; index < count; ++index) body(index, thread);
  };
  each(job.segments, [&](size_t index, size_t on) { stage(job, index, on); });
  const size_t products = plan_.points() * plan_.filters.groups;
  if (filter_points_) {
    each(ceil_div(results_, panel_width()),
         [&](size_t panel, size_t on) { multiply_panel(job, panel, on); });
  } else if (pool && products < 2 * threads_) {
    for (size_t index = 0; index < products; ++index) multiply_point(job, index, thread, pool);
  } else {
    each(products, [&](size_t index, size_t on) { multiply_point(job, index, on, nullptr); });
  }
  if (plan_.method.is_direct()) return;
  each(job.segments, [&](size_t index, size_t on) { emit(job, index, on); });
}

void ConvPipeline::run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const {
  std::fill_n(scratch, zero_bytes_, std::byte{});
  std::byte* thread_memory = scratch + zero_bytes_;
  std::byte* block_memory = thread_memory + threads_ * thread_bytes_;
  const float* bias = operands.bias;
  float widened_bias[kMaxPanelWidth];
  if (bias && plan_.method.widening > 1) {
    for (size_t column = 0; column < plan_.columns; ++column) {
      widened_bias[column] = bias[column % results_];
    }
    bias = widened_bias;
  }

  const size_t segments = plan_.bands * segments_per_band_;
  const auto run_one = [&](size_t block, size_t thread) {
    const size_t first = segments * block / blocks_;
    const size_t last = segments * (block + 1) / blocks_;
    const size_t row = segment_at(first).row;
    auto* staged = reinterpret_cast<float*>(block_memory + thread * block_bytes_);
    float* products = staged + plan_.staged_lines * plan_.method.inner_points * staged_stride_;
    auto* offsets = reinterpret_cast<size_t*>(products + plan_.points() * product_stride_);
    run_block({operands, bias, reinterpret_cast<const float*>(scratch), thread_memory, first,
               last - first, row, segment_at(last).row - row, staged, products, offsets,
               reinterpret_cast<bool*>(offsets) + offsets_bytes_},
              thread, shared_ ? &pool : nullptr);
  };
  if (threads_ > 1 && !shared_) return pool.for_each(blocks_, run_one);
  for (size_t block = 0; block < blocks_; ++block) {
    if (block > 0) check_interruption();
    run_one(block, 0);
  }
}

}  // namespace onnxrun
