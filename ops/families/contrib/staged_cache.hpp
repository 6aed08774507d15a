#pragma once

// GroupQueryAttention's caches that the attention kernel cannot always read as they are: quantised
// ones, and those that slide.

#include "ops/families/attention/heads.hpp"

namespace onnxrun {

struct HeadArray {
  Heads heads;
  const float* elements;
};

/// How a row of one head is stored: as floats, as int8, or as two nibbles a byte, offset by 8.
struct CacheFormat {
  /// `attribute` is the one that says whether this cache is quantised.
  CacheFormat(const Prepare& op, std::string_view attribute, size_t scale_input,
              const Heads& fresh);
  /// The cache's element type; `plain` if it is not quantised.
  static DType type_of(const Attributes& attributes, std::string_view attribute, DType plain);

  void encode(const Run& run, int64_t head, const float* x, std::byte* row) const;
  void decode(const Run& run, int64_t head, const std::byte* rows, int64_t count, float* x) const;

  DType dtype;
  int64_t depth;
  int64_t row_elements;
  size_t scale_input;
  /// 1 if each element of each head has a scale of its own, otherwise 0.
  int64_t scale_stride = 0;
};

/// The tokens that a sequence had, and the rows that it gains.
struct Growth {
  int64_t before;
  int64_t added;
};

class StagedCache {
 public:
  /// The past has `past` rows, and no sequence is longer than `total`.
  StagedCache(Prepare& op, size_t past_input, size_t present_output, const CacheFormat& format,
              const Heads& fresh, int64_t past, int64_t total);

  bool slides() const { return eviction_ > 0; }
  /// How many of a sequence's first tokens are gone once it has `tokens`.
  int64_t evicted(int64_t tokens) const;
  /// The floats that advance() needs.
  size_t room() const;
  /// Writes batch entry `b` of the present. Returns its old and new rows as floats, from position
  /// evicted(growth.before) on.
  HeadArray advance(Run& run, int64_t b, const HeadArray& fresh, Growth growth, float* room) const;

 private:
  size_t past_input_;
  size_t present_output_;
  CacheFormat format_;
  int64_t past_;
  int64_t capacity_;
  /// The tokens that a full sliding cache drops at a time; 0 for any other.
  int64_t eviction_ = 0;
  Heads staged_{};
};

}  // namespace onnxrun
