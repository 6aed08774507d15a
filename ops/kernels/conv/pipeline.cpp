#include "ops/kernels/conv/pipeline.hpp"

#include <algorithm>

#include "ops/kernels/conv/winograd.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

constexpr size_t kLineFloats = kAlignment / sizeof(float);

// The rows of a panel whose weights are transformed at a time.
constexpr size_t kTransformedDepth = 64;

// An odd number of cache lines, so that arrays this far apart do not compete for the same sets.
size_t odd_lines(size_t floats) { return (ceil_div(floats, kLineFloats) | 1) * kLineFloats; }

size_t unit_point(const ConvMethod& method) {
  return (method.outer_points > 1 ? kUnitPoint * method.inner_points : 0) +
         (method.inner_points > 1 ? kUnitPoint : 0);
}

}  // namespace

struct ConvPipeline::Chunk {
  size_t strip;
  size_t unit;
  size_t units;
  /// Its first row of the products, counted over the whole convolution.
  size_t row;
  // With an outer transform: the image, and the first of the strip's lines in it.
  size_t image;
  int64_t line;
};

// The work on one block, and the memory for it.
struct ConvPipeline::Job {
  const ConvOperands& operands;
  const float* bias;
  const float* zeros;
  std::byte* thread_memory;
  size_t first_chunk;
  size_t chunks;
  size_t first_row;
  size_t rows;
  float* staged;
  float* products;
  size_t* row_offsets;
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
  // In floats: what a block, and a chunk between its two transforms, should take of the caches.
  constexpr size_t kBlockFloats = 48 << 10;
  constexpr size_t kChunkFloats = 3 << 10;
  // Weights beyond these sizes come from the last cache, or from memory, once for each block.
  constexpr size_t kNearWeights = 160 << 10;
  constexpr size_t kFarWeights = 1 << 20;
  constexpr double kLeastSharedCycles = 30'000;

  if (plan_.cost(true) < kLeastSharedCycles) threads_ = 1;
  const size_t weights = plan_.weights_size();
  const size_t unit_floats = plan_.staged_lines * plan_.advance * channels_ + 1;
  const size_t least_rows = weights > kFarWeights ? 96 : weights > kNearWeights ? 36 : 18;
  const size_t row_floats =
      (plan_.method.inner_points > 1 ? plan_.staged_lines * plan_.span * channels_ : unit_floats) /
          plan_.unit_rows +
      plan_.points() * plan_.filters.groups * plan_.columns;
  // A block also spans the window, or staging would mostly copy the margins.
  const size_t block_rows =
      std::max({kBlockFloats / row_floats, least_rows, plan_.span / plan_.advance});
  const size_t rows = plan_.rows();

  blocks_ = std::max<size_t>(rows / block_rows, 1);
  shared_ = threads_ > 1 && rows / threads_ < (weights > kFarWeights    ? least_rows
                                               : weights > kNearWeights ? 16
                                                                        : 6);
  if (filter_points_) {
    blocks_ = 1;
    shared_ = threads_ > 1;
  }
  if (!shared_) blocks_ = round_up(blocks_, threads_);

  size_t chunk_units = ceil_div(plan_.strips * plan_.units, std::max(blocks_, threads_));
  // Strips that do not divide evenly among few blocks are cut finer.
  if (plan_.strips > 1 && blocks_ > 1) chunk_units = ceil_div(chunk_units, 2);
  if (plan_.method.inner_points > 1) {
    chunk_units = std::min(chunk_units, std::max<size_t>(kChunkFloats / unit_floats, 4));
  }
  chunks_per_strip_ = ceil_div(plan_.units, chunk_units);
  chunk_units_ = ceil_div(plan_.units, chunks_per_strip_);
  chunks_per_strip_ = ceil_div(plan_.units, chunk_units_);
  blocks_ = std::min(blocks_, plan_.strips * chunks_per_strip_);
}

void ConvPipeline::lay_out_scratch() {
  const ConvMethod& method = plan_.method;
  const size_t chunks = ceil_div(plan_.strips * chunks_per_strip_, blocks_);
  const size_t rows = chunks * chunk_units_ * plan_.unit_rows;
  line_size_ = odd_lines(((chunk_units_ - 1) * plan_.advance + plan_.span) * channels_);
  staged_stride_ = odd_lines(method.inner_points > 1 ? rows * channels_ : chunks * line_size_);
  if (!method.is_direct()) product_stride_ = odd_lines(rows * results_ * method.widening);
  if (method.inner_points > 1) {
    temporary_size_ =
        std::max(plan_.staged_lines * line_size_,
                 method.outer_points * odd_lines(chunk_units_ * plan_.unit_outputs * results_));
  }
  if (filter_points_) {
    temporary_size_ = std::max(temporary_size_,
                               method.inner_points * odd_lines(kTransformedDepth * panel_width()));
  }
  const size_t floats =
      plan_.staged_lines * method.inner_points * staged_stride_ + plan_.points() * product_stride_;
  block_bytes_ = floats * sizeof(float) + round_up(rows * sizeof(size_t), kAlignment);
  thread_bytes_ =
      temporary_size_ * sizeof(float) + round_up(plan_.outer_taps * sizeof(SourceLine), kAlignment);
  if (method.outer_points > 1) zero_bytes_ = line_size_ * sizeof(float);
}

ConvPipeline::Chunk ConvPipeline::chunk_at(size_t index) const {
  Chunk chunk{.strip = index / chunks_per_strip_, .unit = index % chunks_per_strip_ * chunk_units_};
  chunk.units = std::min(chunk_units_, plan_.units - chunk.unit);
  chunk.row = (chunk.strip * plan_.units + chunk.unit) * plan_.unit_rows;
  if (plan_.method.outer_points > 1) {
    const size_t dilation = window_.dilations[0];
    const size_t height = plan_.strip_lines * dilation;
    const size_t bands = ceil_div<size_t>(window_.output[0], height);
    const size_t band = chunk.strip / dilation;
    chunk.image = band / bands;
    chunk.line = band % bands * height + chunk.strip % dilation;
  }
  return chunk;
}

// Writes the chunk's part of each staged line, with its padding.
void ConvPipeline::stage_lines(const Job& job, const Chunk& chunk, float* target, size_t stride,
                               size_t thread) const {
  const int64_t width = window_.input.back();
  const int64_t start = chunk.unit * plan_.advance - window_.pads_begin.back();
  const int64_t pixels = (chunk.units - 1) * plan_.advance + plan_.span;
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
                           .length = inside * channels_,
                           .slope = job.operands.slope};
  if (plan_.method.outer_points > 1) {
    const int64_t height = window_.input[0];
    for (size_t i = 0; i < plan_.staged_lines; ++i) {
      const int64_t y = window_.source(0, chunk.line, i);
      transform.sources[i] = y >= 0 && y < height ? line_at(chunk.image * height + y) : job.zeros;
    }
    return transform_input(plan_.method.outer_points, transform);
  }
  auto* source = reinterpret_cast<SourceLine*>(job.thread_memory + thread * thread_bytes_ +
                                               temporary_size_ * sizeof(float));
  const SourceLine* end = source + source_lines(window_, chunk.strip, source);
  for (size_t tap = 0; tap < plan_.staged_lines; ++tap, transform.target += stride) {
    if (source == end || source->tap != tap) {
      clear(tap, before, before + inside);
    } else {
      transform.sources[0] = line_at((source++)->line);
      transform_input(1, transform);
    }
  }
}

void ConvPipeline::stage(const Job& job, size_t index, size_t thread) const {
  const Chunk chunk = chunk_at(job.first_chunk + index);
  const size_t row = chunk.row - job.first_row;
  const size_t points = plan_.method.inner_points;
  if (points == 1) {
    for (size_t unit = 0; unit < chunk.units; ++unit) {
      job.row_offsets[row + unit] = index * line_size_ + unit * plan_.advance * channels_;
    }
    return stage_lines(job, chunk, job.staged + index * line_size_, staged_stride_, thread);
  }
  auto* lines = reinterpret_cast<float*>(job.thread_memory + thread * thread_bytes_);
  stage_lines(job, chunk, lines, line_size_, thread);
  const size_t length = plan_.unit_rows * channels_;
  InputTransform transform{.point_stride = staged_stride_,
                           .length = length,
                           .repeats = chunk.units,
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
      .bias = job.bias && point == unit_point(method) ? job.bias + column : nullptr,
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
          .bias = job.bias && first == 0 && point == kUnitPoint ? job.bias + column : nullptr,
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

// Turns a chunk's rows of the products into pixels of the output.
void ConvPipeline::emit(const Job& job, size_t index, size_t thread) const {
  const ConvOperands& operands = job.operands;
  const ConvMethod& method = plan_.method;
  const Chunk chunk = chunk_at(job.first_chunk + index);
  const float* source = job.products + (chunk.row - job.first_row) * results_ * method.widening;
  size_t stride = product_stride_;
  if (method.inner_points > 1) {
    auto* lines = reinterpret_cast<float*>(job.thread_memory + thread * thread_bytes_);
    const size_t length = plan_.unit_rows * results_;
    const size_t outputs = plan_.unit_outputs / plan_.unit_rows;
    stride = odd_lines(chunk.units * outputs * length);
    for (size_t line = 0; line < method.outer_points; ++line) {
      transform_output(method.inner_points,
                       {.source = source + line * method.inner_points * product_stride_,
                        .point_stride = product_stride_,
                        .outputs = outputs,
                        .kept = outputs,
                        .target = lines + line * stride,
                        .output_stride = length,
                        .length = length,
                        .repeats = chunk.units,
                        .source_step = length,
                        .target_step = outputs * length});
    }
    source = lines;
  }

  const size_t width = window_.output.back();
  const size_t x = chunk.unit * plan_.unit_outputs;
  const size_t pixels = std::min(chunk.units * plan_.unit_outputs, width - x);
  size_t line = chunk.strip;
  size_t lines = 1;
  if (method.outer_points > 1) {
    const int64_t left = window_.output[0] - chunk.line;
    if (left <= 0) return;
    line = chunk.image * window_.output[0] + chunk.line;
    lines = std::min<size_t>(plan_.strip_lines, ceil_div(left, window_.dilations[0]));
  }
  const size_t pixel = line * width + x;
  const size_t line_step = window_.dilations[0] * width;
  const bool dense = operands.y_stride == results_;
  transform_output(method.outer_points,
                   {.source = source,
                    .point_stride = stride,
                    .outputs = plan_.strip_lines,
                    .kept = lines,
                    .target = operands.y + pixel * operands.y_stride,
                    .output_stride = line_step * operands.y_stride,
                    .length = dense ? pixels * results_ : results_,
                    .repeats = dense ? 1 : pixels,
                    .source_step = results_,
                    .target_step = operands.y_stride,
                    .addend = operands.addend ? operands.addend + pixel * results_ : nullptr,
                    .addend_stride = line_step * results_,
                    .clamp = operands.clamp});
  for (size_t i = 0; operands.finish && i < lines; ++i) {
    operands.finish({pixel + i * line_step, pixels, 0, results_}, thread);
  }
}

// With a pool, each of the three phases is shared between its threads.
void ConvPipeline::run_block(const Job& job, size_t thread, ThreadPool* pool) const {
  const auto each = [&](size_t count, FunctionRef<void(size_t, size_t)> body) {
    if (pool) return pool->for_each(count, body);
    for (size_t index = 0; index < count; ++index) body(index, thread);
  };
  each(job.chunks, [&](size_t index, size_t on) { stage(job, index, on); });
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
  each(job.chunks, [&](size_t index, size_t on) { emit(job, index, on); });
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

  const size_t chunks = plan_.strips * chunks_per_strip_;
  const auto run_one = [&](size_t block, size_t thread) {
    const size_t first = chunks * block / blocks_;
    const size_t last = chunks * (block + 1) / blocks_;
    const size_t row = chunk_at(first).row;
    auto* staged = reinterpret_cast<float*>(block_memory + thread * block_bytes_);
    float* products = staged + plan_.staged_lines * plan_.method.inner_points * staged_stride_;
    auto* offsets = reinterpret_cast<size_t*>(products + plan_.points() * product_stride_);
    run_block({operands, bias, reinterpret_cast<const float*>(scratch), thread_memory, first,
               last - first, row, chunk_at(last).row - row, staged, products, offsets},
              thread, shared_ ? &pool : nullptr);
  };
  if (threads_ > 1 && !shared_) return pool.for_each(blocks_, run_one);
  for (size_t block = 0; block < blocks_; ++block) run_one(block, 0);
}

}  // namespace onnxrun
