#include "ops/families/attention/cache.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/executor/frame.hpp"

namespace onnxrun {
namespace {

constexpr size_t kPositions = 2;

/// Growing by half keeps the copying to a constant amount for each token.
int64_t room_for(int64_t positions) { return positions + std::max<int64_t>(positions / 2, 64); }

void copy_past(const Shape& past, const Tensor& source, Tensor& storage, ThreadPool& pool) {
  if (past.elements() == 0) return;
  if (source.dtype() != storage.dtype()) {
    return copy_past(past, cast_tensor(source, storage.dtype()), storage, pool);
  }
  const StridedCopy copy(source.dtype(), past, strides_of(source.shape()),
                         strides_of(storage.shape()));
  copy(source.bytes(), storage.bytes(), pool);
}

}  // namespace

int64_t past_positions(const Prepare& op, size_t past_input, const Heads& fresh) {
  if (!op.has_input(past_input)) return 0;
  const Shape& past = op.shape(past_input);
  // Some exporters leave the depth free, so a Session's first, empty cache cannot have it.
  if (past.size() == 4 && past[kPositions] == 0) return 0;
  require(
      past.size() == 4 && past == Shape{fresh.batch, fresh.heads, past[kPositions], fresh.depth},
      "the cache {} does not fit the new entries {}", past, fresh.shape());
  return past[kPositions];
}

Kernel run_widened_around_caches(Prepare& op, size_t past) {
  const DType narrow = op.dtype(0);
  const auto is_kept = [&](size_t cache) {
    return cache < 2 && op.dtype(past + cache) == narrow && op.feeds_back(1 + cache, past + cache);
  };
  const auto operand = [&](size_t input) {
    return is_float(op.dtype(input)) && !is_kept(input - past) ? DType::float32 : DType::undefined;
  };
  const auto result = [&](size_t output) {
    return is_kept(output - 1) ? DType::undefined : narrow;
  };
  return Frame::built_once(op, {is_kept(0), is_kept(1)}, [&] {
    Composite graph(op);
    Node wide = graph.copy(op.node(), graph.inputs());
    // No schema lets a cache differ in type from the queries.
    wide.schema = nullptr;
    return graph.finish(insert_between_casts(graph, std::move(wide), operand, result));
  });
}

Cache::Cache(Prepare& op, size_t past_input, size_t present_output, const Shape& present,
             size_t axis, DType held)
    : past_input_(past_input),
      present_output_(present_output),
      present_(present),
      axis_(axis),
      held_(held == DType::undefined ? op.dtype(0) : held) {
  if (op.feeds_back(present_output, past_input)) {
    storages_ = op.state([] { return Storages(); });
  } else {
    op.output(present_output, op.dtype(0), present);
  }
}

bool Cache::is_in_place(const Run& run) const {
  return storages_ != nullptr ||
         (run.has_input(past_input_) && run.in(past_input_) == run.out(present_output_));
}

Tensor Cache::extend(Run& run) const {
  if (!storages_) {
    Tensor storage = run.has_output(present_output_) ? run.output(present_output_)
                                                     : Tensor(run.dtype(0), present_);
    if (run.has_input(past_input_) && !is_in_place(run)) {
      copy_past(run.shape(past_input_), run.input(past_input_), storage, run.pool());
    }
    return storage;
  }

  const Tensor& past = run.input(past_input_);
  std::erase_if(*storages_, [](const auto& storage) { return storage.expired(); });
  const auto found = std::ranges::find_if(*storages_, [&](const auto& storage) {
    return past.size() > 0 && storage.lock()->bytes() == past.bytes();
  });
  std::shared_ptr<Tensor> storage = found == storages_->end() ? nullptr : found->lock();
  if (!storage || storage->shape()[axis_] < present_[axis_]) {
    Shape roomy = present_;
    if (roomy != past.shape()) roomy[axis_] = room_for(roomy[axis_]);
    auto larger = std::make_shared<Tensor>(held_, roomy);
    copy_past(past.shape(), storage ? *storage : past, *larger, run.pool());
    storages_->push_back(larger);
    storage = std::move(larger);
  }
  run.set(present_output_, Tensor::view(past.dtype(), present_, storage->bytes(), storage));
  return *storage;
}

void Cache::write(const Heads& source, const std::byte* elements, int64_t b, Tensor& storage,
                  int64_t position) {
  const HeadStrides& from = source.strides;
  const HeadStrides to = Heads::of(storage.shape()).strides;
  const std::array<CopyAxis, 3> axes{{{source.heads, from.head, to.head},
                                      {source.positions, from.position, to.position},
                                      {source.depth, from.element, to.element}}};
  StridedCopy(storage.dtype(), axes, from.at(b, 0, 0), to.at(b, 0, position))(elements,
                                                                              storage.bytes());
}

}  // namespace onnxrun
