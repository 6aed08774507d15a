// What a decoder's search uses: a ban on repeats, and Whisper's alignment of words with time.

#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// A token that would complete an n-gram for the second time gets a score of -infinity.
void ban_repeats(std::span<const int64_t> tokens, size_t size, std::span<float> scores) {
  for (size_t first = 0; first + size <= tokens.size(); ++first) {
    if (!std::ranges::equal(tokens.subspan(first, size - 1), tokens.last(size - 1))) continue;
    const int64_t token = tokens[first + size - 1];
    require(token >= 0 && token < std::ssize(scores), "token {} is not among {}", token,
            scores.size());
    scores[token] = -INFINITY;
  }
}

Kernel block_repeats(Prepare& op) {
  const Shape& ids = op.shape(0);
  const Shape& shape = op.shape(1);
  const int64_t size = op.attributes().integer("ngram_size");
  require(ids.size() == 2 && shape.size() == 2 && ids[0] == shape[0] && size > 0,
          "cannot block {}-grams of tokens {} in scores {}", size, ids, shape);
  op.output(0, DType::float32, shape);
  op.allow_in_place(0, 1);
  // No longer n-gram occurs either, and this one fits a size_t.
  return [size = static_cast<size_t>(std::min(size, ids[1] + 1))](Run& run) {
    const size_t length = run.shape(0)[1];
    const size_t vocabulary = run.shape(1)[1];
    auto* scores = run.out<float>(0);
    if (scores != run.in<float>(1)) std::copy_n(run.in<float>(1), run.size(1), scores);
    for (int64_t b = 0; b < run.shape(0)[0]; ++b) {
      ban_repeats({run.in<int64_t>(0) + b * length, length}, size,
                  {scores + b * vocabulary, vocabulary});
    }
  };
}

/// The cheapest path through a matrix of costs from corner to corner, as its rows and its columns.
void dynamic_time_warping(Run& run) {
  const Shape& shape = run.shape(0);
  require(shape.size() == 2 || (shape.size() == 3 && shape[0] == 1),
          "the costs must be one matrix, not {}", shape);
  const int64_t rows = run.size(0) == 0 ? 0 : shape[shape.size() - 2];
  const int64_t columns = rows == 0 ? 0 : shape.back();
  // The totals have a border above and to the left.
  const int64_t width = columns + 1;
  auto* totals = run.scratch<float>((rows + 1) * width);
  std::fill_n(totals, (rows + 1) * width, INFINITY);
  totals[0] = 0;
  // Any tie goes to the left, as in Whisper.
  const auto previous = [&](int64_t cell) {
    const float diagonal = totals[cell - width - 1];
    const float above = totals[cell - width];
    const float left = totals[cell - 1];
    if (diagonal < above && diagonal < left) return cell - width - 1;
    return above < diagonal && above < left ? cell - width : cell - 1;
  };
  const auto* cost = run.in<float>(0);
  for (int64_t row = 1; row <= rows; ++row) {
    for (int64_t cell = row * width + 1; cell < (row + 1) * width; ++cell) {
      totals[cell] = totals[previous(cell)] + *cost++;
    }
  }
  std::vector<int64_t> path;
  for (int64_t cell = rows * width + columns; cell > width && cell % width > 0;) {
    path.push_back(cell - width - 1);
    cell = previous(cell);
  }
  const std::span<int32_t> y = run.allocate(0, DType::int32, {2, std::ssize(path)}).data<int32_t>();
  for (size_t i = 0; i < path.size(); ++i) {
    y[i] = path.rbegin()[i] / width;
    y[path.size() + i] = path.rbegin()[i] % width;
  }
}

constexpr OpRow kRows[] = {
    {"com.microsoft:NGramRepeatBlock", {1}, widened<block_repeats>},
    {"com.microsoft:DynamicTimeWarping", {1}, dynamic_time_warping},
};

}  // namespace

std::span<const OpRow> contrib_decoding_ops() { return selected<kRows>(); }

}  // namespace onnxrun
