// The loops of a product of quantised values.

#include "ops/kernels/quantized/integer_gemm.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "ops/kernels/gemm/block_grid.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/integer_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/integer_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Bytes = hn::ScalableTag<uint8_t>;
constexpr size_t kByteLanes = hn::MaxLanes(Bytes());

/// Multiplies the first few of the `rows` that are left, and returns how many.
template <bool kNative, size_t kVectors>
size_t multiply_some(IntegerSweep& sweep, size_t rows, TileSums& sums) {
  // The emulated dot product needs two more registers. Eight rows go faster as 4 + 4 than as 6 + 2.
  if constexpr (kNative || kHas32Registers) {
    if (rows >= kIntegerTileRows && rows != 8)
      return multiply_integer_tile<kNative, kIntegerTileRows, kVectors>(sweep, sums);
  }
  if (rows >= 4) return multiply_integer_tile<kNative, 4, kVectors>(sweep, sums);
  if (rows >= 2) return multiply_integer_tile<kNative, 2, kVectors>(sweep, sums);
  return multiply_integer_tile<kNative, 1, kVectors>(sweep, sums);
}

auto* multiplier_for(size_t width) {
  constexpr size_t kHalf = kPanelVectors / 2;
  const bool half = width <= kHalf * kFloatLanes;
  if (has_native_dot()) {
    return half ? multiply_some<kMayHaveNativeDot, kHalf>
                : multiply_some<kMayHaveNativeDot, kPanelVectors>;
  }
  return half ? multiply_some<false, kHalf> : multiply_some<false, kPanelVectors>;
}

/// Rows of A as dot() takes them: in whole steps, and of its signedness.
class Rows {
 public:
  /// `copied` says that `scratch` holds these rows already.
  Rows(const IntegerProduct& product, const Block& block, std::byte* scratch, bool copied)
      : data(product.a + block.row * product.a_stride),
        stride(product.a_stride),
        zero(product.how.a.zero - product.how.a.lowest() - (dot_is_signed() ? 128 : 0)),
        count_(block.rows),
        depth_(product.depth),
        sums_(reinterpret_cast<int32_t*>(scratch)) {
    const bool flip = product.how.a.is_signed != dot_is_signed();
    if (!product.gather && !flip && depth_ % kStepDepth == 0) return;
    auto* copy = reinterpret_cast<uint8_t*>(scratch) + round_up(4 * count_, kAlignment);
    const size_t copy_stride = round_up(depth_, kStepDepth);
    if (!copied) {
      if (product.gather) {
        product.gather(block.row, count_, copy, copy_stride);
        if (flip) copy_quantized(copy, copy, count_ * copy_stride, flip);
      } else if (stride == copy_stride) {
        copy_quantized(data, copy, (count_ - 1) * stride + depth_, flip);
      } else {
        for (size_t row = 0; row < count_; ++row) {
          copy_quantized(data + row * stride, copy + row * copy_stride, depth_, flip);
        }
      }
    }
    data = copy;
    stride = copy_stride;
  }

  /// Each row's sum of distances from the zero point. Symmetric weights never ask for it.
  const int32_t* sums() {
    if (summed_) return sums_;
    summed_ = true;
    const IntVector ones = hn::Set(Ints(), 0x01010101);
    for (size_t row = 0; row < count_; ++row) {
      IntVector sum = hn::Zero(Ints());
      for_vectors<kByteLanes>(depth_, [&](size_t k, size_t n) HWY_ATTR {
        const auto quants = load_up_to(Bytes(), data + row * stride + k, n);
        sum = dot<false>(sum, hn::BitCast(Ints(), quants), ones);
      });
      sums_[row] = hn::GetLane(hn::SumOfLanes(Ints(), sum)) - zero * static_cast<int32_t>(depth_);
    }
    return sums_;
  }

  const uint8_t* data;
  size_t stride;
  int32_t zero;

 private:
  static HWY_NOINLINE void copy_quantized(const uint8_t* from, uint8_t* to, size_t count,
                                          bool flip) {
    const Bytes d;
    const auto sign = hn::Set(d, flip ? 0x80 : 0);
    for_vectors<kByteLanes>(count, [&](size_t i, size_t n) HWY_ATTR {
      store_up_to(hn::Xor(load_up_to(d, from + i, n), sign), d, to + i, n);
    });
  }

  size_t count_;
  size_t depth_;
  int32_t* sums_;
  bool summed_ = false;
};

/// The zero points of some columns of B, shifted like the packed weights.
HWY_INLINE IntVector packed_zeros(const Requantization& how, size_t column, size_t count) {
  const Ints d;
  const IntVector bytes =
      hn::PromoteTo(d, load_columns(QuantizedBytes(), how.b_zero, column, count));
  const IntVector biased = hn::Xor(bytes, hn::Set(d, how.b_is_signed ? 128 : 0));
  return hn::IfThenElseZero(hn::FirstN(d, count), hn::Sub(biased, hn::Set(d, 128)));
}

// sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a - za).
void multiply_quantized_block(const IntegerProduct& product, const Block& block, std::byte* scratch,
                              bool copied) {
  const Ints d;
  const Requantization& how = product.how;
  const PanelLayout layout(product.depth, product.columns);
  const auto* headers = reinterpret_cast<const PanelHeader*>(product.b);
  const auto* steps = reinterpret_cast<const Step*>(product.b + layout.steps_offset);
  const auto* spills = reinterpret_cast<const Spill*>(product.b + layout.spills_offset);
  Rows a(product, block, scratch, copied);
  for (size_t column = block.column; column < block.column + block.columns; column += kPanelWidth) {
    const size_t panel = column / kPanelWidth;
    const size_t width = std::min(kPanelWidth, product.columns - column);
    const PanelHeader& header = headers[panel];
    HWY_ALIGN int32_t start[kPanelWidth] = {};
    HWY_ALIGN int32_t zeros[kPanelWidth];
    bool symmetric = true;
    for (size_t i = 0; i < width; i += kFloatLanes) {
      const size_t n = std::min(kFloatLanes, width - i);
      const IntVector excess = hn::Mul(hn::Set(d, a.zero), hn::LoadU(d, header.column_sums + i));
      hn::Store(hn::Sub(load_columns(d, how.bias, column + i, n), excess), d, start + i);
      const IntVector zero = packed_zeros(how, column + i, n);
      hn::Store(zero, d, zeros + i);
      symmetric = symmetric && hn::AllTrue(d, hn::Eq(zero, hn::Zero(d)));
    }

    const Step* first = steps + panel * layout.steps;
    const size_t next = panel + 1 < layout.panels ? layout.steps : 0;
    IntegerSweep sweep{.a = a.data,
                       .a_stride = a.stride,
                       .steps = {first, layout.steps},
                       .spills = {spills + header.first_spill, spills + header.last_spill},
                       .start = start,
                       .upcoming = std::as_bytes(std::span(first + next, next))};
    const auto multiply = multiplier_for(width);
    const SumWriter finish(how, column, width, product.c, product.c_stride);
    for (size_t row = 0, rows = 0; row < block.rows; row += rows) {
      HWY_ALIGN TileSums sums;
      rows = multiply(sweep, block.rows - row, sums);
      for (size_t r = 0; !symmetric && r < rows; ++r) {
        const IntVector row_sum = hn::Set(d, a.sums()[row + r]);
        for (size_t i = 0; i < width; i += kFloatLanes) {
          const IntVector excess = hn::Mul(row_sum, hn::Load(d, zeros + i));
          hn::Store(hn::Sub(hn::Load(d, sums[r] + i), excess), d, sums[r] + i);
        }
      }
      finish(sums, block.row + row, rows);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

namespace {

// A multiple of every tile's height.
constexpr size_t kRowGroup = 12;

/// The most rows in a block, which stays in the second-level cache while the panels stream by.
size_t block_height(size_t depth) {
  constexpr size_t kResidentBytes = 288 << 10;
  return std::clamp<size_t>(kResidentBytes / std::max<size_t>(depth, 1) / kRowGroup, 1, 18) *
         kRowGroup;
}

}  // namespace

// A thread has a cache line with the first row of the block that it copied last, then a sum for
// each row of that block, and then the copy.
size_t integer_product_scratch(size_t depth) {
  return round_up(2 * kAlignment + checked_product(block_height(depth), depth + 8), kAlignment);
}

void multiply(const IntegerProduct& product, ThreadPool& pool, std::byte* scratch) {
  // In multiply-adds: about four microseconds. A row takes as long as several, to read B.
  constexpr size_t kTask = 1'500'000;
  constexpr size_t kTasksPerThread = 4;
  if (product.rows == 0 || product.columns == 0) return;
  const uint64_t work =
      std::max<uint64_t>(product.rows, 8) * (product.depth + 16) * product.columns;
  const size_t threads = work < 2 * kTask ? 1 : pool.threads();
  const size_t wanted =
      threads == 1 ? 1 : threads * std::clamp<size_t>(work / kTask / threads, 1, kTasksPerThread);
  // The threads split the larger of A and B, and all read the smaller.
  BlockGrid grid{{product.rows, kRowGroup}, {product.columns, panel_width()}};
  size_t& down = grid.rows.parts;
  down = ceil_div(product.rows, block_height(product.depth));
  if (product.rows >= product.columns) down = std::min(grid.rows.units(), std::max(down, wanted));
  grid.columns.parts = std::min(grid.columns.units(), ceil_div(wanted, down));

  const size_t share = integer_product_scratch(product.depth);
  const auto copied_row = [&](size_t thread) -> size_t& {
    return *reinterpret_cast<size_t*>(scratch + thread * share);
  };
  for (size_t thread = 0; thread < threads; ++thread) copied_row(thread) = product.rows;
  grid.for_each(threads > 1 ? &pool : nullptr, [&](const Block& block, size_t thread) {
    const bool copied = std::exchange(copied_row(thread), block.row) == block.row;
    ONNXRUN_DISPATCH(multiply_quantized_block)
    (product, block, scratch + thread * share + kAlignment, copied);
  });
}

}  // namespace onnxrun
#endif
