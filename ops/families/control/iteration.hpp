#pragma once

// What Loop, Scan and SequenceMap have in common.

#include <memory>
#include <vector>

#include "runtime/executor/frame.hpp"

namespace onnxrun {

/// Throws unless a body has so many inputs, not counting captured values, and outputs.
void check_body(const NodeContext& op, const Graph& body, size_t inputs, size_t outputs);

/// Binds the outer values that a node's body reads.
void bind_captures(Frame& body, const Run& run);

/// Room for elements while a node runs its body. Numbers go into the Session's arena.
class Storage {
 public:
  /// Makes room for `count` elements, and keeps the first `kept`.
  std::byte* reserve(Frame& body, DType dtype, size_t count, size_t kept = 0);

 private:
  Buffer* numbers_ = nullptr;
  Tensor strings_;
};

/// The values that each trip hands to the next.
class Carried {
 public:
  /// Sets a value for the first trip.
  void start(size_t index, Value value);
  /// Binds the values to the body's inputs from `first` on.
  void bind(Frame& body, size_t first);
  /// Takes the next values from the body's outputs from `first` on. Call it last in a trip.
  void advance(Frame& body, size_t first);
  const Value& peek(size_t index) const { return entries_[index].current; }
  Value take(size_t index) { return std::move(entries_[index].current); }

 private:
  struct Entry {
    /// A tensor here is a view.
    Value current;
    /// A trip may read the old value of one entry after writing the new value of another.
    std::array<Storage, 2> storage;
  };
  std::vector<Entry> entries_;
  size_t parity_ = 0;
};

/// Collects a tensor from each trip, end to end.
class Stack {
 public:
  void clear() { count_ = 0; }
  void push(Frame& body, const Tensor& item);
  /// Adds items of zeros until there are `count`.
  void pad_to(Frame& body, int64_t count);
  /// Gives a stack without items the type and shape that they would have had.
  void expect(DType dtype, const Shape& item_shape);
  /// A view of the items along a new first axis.
  Tensor view() const;

 private:
  Storage storage_;
  std::byte* items_ = nullptr;
  DType dtype_ = DType::undefined;
  Shape item_shape_;
  int64_t count_ = 0;
};

}  // namespace onnxrun
