// Pack and Unpack: rows of small codes as streams of bits.

#include <bit>
#include <limits>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// `size` codes are the digits of a number in base `radix`, which takes `width` bits.
struct Grouping {
  explicit Grouping(const Attributes& attributes) {
    const bool grouped = attributes.has("radix");
    require(attributes.has("bits") != grouped && attributes.has("group_size") == grouped,
            "give either bits, or both radix and group_size");
    if (grouped) {
      radix = attributes.integer("radix");
      size = attributes.integer("group_size");
      require(radix >= 2 && radix <= 256, "radix is {}, but must be in [2, 256]", radix);
      require(size > 0, "group_size is {}, but must be positive", size);
    } else {
      const int64_t bits = attributes.integer("bits");
      require(bits >= 1 && bits <= 8, "bits is {}, but must be in [1, 8]", bits);
      radix = int64_t{1} << bits;
    }
    int64_t numbers = 1;
    for (int64_t digit = 0; digit < size; ++digit) {
      require(!__builtin_mul_overflow(numbers, radix, &numbers),
              "radix {} to the power of group_size {} does not fit int64", radix, size);
    }
    width = std::bit_width(static_cast<uint64_t>(numbers - 1));
  }

  int64_t words_for(int64_t codes, DType word) const {
    require(codes >= 0 && codes <= std::numeric_limits<int64_t>::max() / 128,
            "a row cannot have {} codes", codes);
    return ceil_div(ceil_div(codes, size) * width, bits_of(word));
  }

  int64_t radix = 2;
  int64_t size = 1;
  int width = 1;
};

/// Holds a group and a word's worth of bits besides.
using Bits = __uint128_t;

template <class Word>
void pack_row(const Grouping& grouping, const uint8_t* codes, Word* words, int64_t count,
              int64_t stride) {
  constexpr int kWordBits = 8 * sizeof(Word);
  Bits pending = 0;
  int held = 0;
  for (int64_t first = 0; first < count; first += grouping.size) {
    uint64_t number = 0;
    for (int64_t i = std::min(count, first + grouping.size); i-- > first;) {
      number = number * grouping.radix + codes[i * stride];
    }
    pending |= Bits{number} << held;
    for (held += grouping.width; held >= kWordBits; held -= kWordBits, words += stride) {
      *words = static_cast<Word>(pending);
      pending >>= kWordBits;
    }
  }
  if (held > 0) *words = static_cast<Word>(pending);
}

template <class Word>
void unpack_row(const Grouping& grouping, const Word* words, uint8_t* codes, int64_t count,
                int64_t stride) {
  Bits pending = 0;
  int held = 0;
  for (int64_t first = 0; first < count; first += grouping.size) {
    for (; held < grouping.width; held += 8 * sizeof(Word), words += stride) {
      pending |= Bits{*words} << held;
    }
    uint64_t number = static_cast<uint64_t>(pending) & ((uint64_t{1} << grouping.width) - 1);
    pending >>= grouping.width;
    held -= grouping.width;
    const int64_t last = std::min(count, first + grouping.size) - 1;
    for (int64_t i = first; i < last; ++i, number /= grouping.radix) {
      codes[i * stride] = number % grouping.radix;
    }
    // A whole group's last digit needs no division, which spares plain bits all of them.
    codes[last * stride] = number < grouping.radix ? number : number % grouping.radix;
  }
}

size_t axis_of(const Infer& op) {
  return resolve_axis(op.attributes().integer("axis"), op.rank(0));
}

Shape packed_shape(const Infer& op) {
  const Grouping grouping(op.attributes());
  const DType word = op.attributes().element_type("output_type");
  Shape shape = op.shape(0);
  int64_t& length = shape[axis_of(op)];
  length = is_known(length) ? grouping.words_for(length, word) : kUnknown;
  return shape;
}

Shape unpacked_shape(const Infer& op) {
  Shape shape = op.shape(0);
  shape[axis_of(op)] = integer_in(op, 1);
  return shape;
}

/// The kernel that turns each row along the axis into a row of `shape`.
template <class From, class To>
Kernel by_rows(Prepare& op, const Shape& shape, int64_t codes, const Grouping& grouping,
               void (*row)(const Grouping&, const From*, To*, int64_t, int64_t)) {
  op.output(0, kDTypeOf<To>, shape);
  const size_t axis = axis_of(op);
  const int64_t length = shape[axis];
  return [=, x = AroundAxis(op.shape(0), axis)](Run& run) {
    run.pool().for_ranges(x.outer * x.inner, codes, [&](size_t first, size_t last, size_t) {
      for (size_t i = first; i < last; ++i) {
        const size_t slab = i / x.inner * x.inner;
        row(grouping, run.in<From>(0) + slab * x.length + i % x.inner,
            run.out<To>(0) + slab * length + i % x.inner, codes, x.inner);
      }
    });
  };
}

Kernel pack(Prepare& op) {
  const Grouping grouping(op.attributes());
  const DType word = op.attributes().element_type("output_type");
  const int64_t codes = op.shape(0)[axis_of(op)];
  return dispatch<uint8_t, uint32_t>(word, [&]<class Word>(Word) {
    return by_rows(op, packed_shape(op), codes, grouping, pack_row<Word>);
  });
}

Kernel unpack(Prepare& op) {
  const Grouping grouping(op.attributes());
  const size_t axis = axis_of(op);
  const int64_t codes = to_integer(op.read(1));
  const int64_t words = grouping.words_for(codes, op.dtype(0));
  require(op.shape(0)[axis] == words, "{} codes take {} words, but axis {} of {} differs", codes,
          words, axis, op.shape(0));
  return dispatch<uint8_t, uint32_t>(op.dtype(0), [&]<class Word>(Word) {
    return by_rows(op, unpacked_shape(op), codes, grouping, unpack_row<Word>);
  });
}

constexpr OpRow kRows[] = {
    {"Pack", {29}, pack, {shaped<packed_shape>}},
    {"Unpack", {29}, unpack, {shaped<unpacked_shape>}},
};

}  // namespace

std::span<const OpRow> pack_ops() { return selected<kRows>(); }

}  // namespace onnxrun
