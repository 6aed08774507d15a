#include "ops/common/key_index.hpp"

#include <bit>
#include <cmath>

#include "ops/common/dispatch.hpp"

namespace onnxrun {
namespace {

/// Calls visit(i, code, text) for each element. Numbers are equal if their codes are.
template <class Visit>
void for_each_code(DType dtype, const void* elements, size_t count, const Visit& visit) {
  dispatch<int64_t, int32_t, int16_t, float, double, std::string>(dtype, [&]<class T>(const T&) {
    const T* x = static_cast<const T*>(elements);
    for (size_t i = 0; i < count; ++i) {
      if constexpr (std::is_integral_v<T>) {
        visit(i, static_cast<uint64_t>(x[i]), nullptr);
      } else if constexpr (std::is_floating_point_v<T>) {
        visit(i, std::isnan(x[i]) ? ~uint64_t{0} : std::bit_cast<uint64_t>(x[i] + 0.0), nullptr);
      } else {
        visit(i, std::hash<std::string_view>()(x[i]), &x[i]);
      }
    }
  });
}

}  // namespace

inline size_t KeyIndex::slot_of(uint64_t code, const std::string* text) const {
  const auto* texts = reinterpret_cast<const std::string*>(keys_.bytes());
  // Fibonacci hashing, which spreads consecutive integers without a collision.
  for (size_t at = (code * 0x9E3779B97F4A7C15) >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[at];
    // Whether a key is there cannot be predicted, but that the first probe decides it can.
    const bool decides = std::min<uint64_t>(slot.position - kAbsent, slot.code ^ code) == 0;
    if (decides && (text == nullptr || slot.position == kAbsent || *text == texts[slot.position]))
      return at;
  }
}

KeyIndex::KeyIndex(Tensor keys) : keys_(std::move(keys)) {
  require(size() <= INT32_MAX, "{} keys are too many", size());
  // A probe that meets another key is a mispredicted branch, so small tables are kept sparse.
  slots_.resize(std::bit_ceil((size() < 8192 ? 8 : 2) * size() + 16));
  shift_ = 64 - std::countr_zero(slots_.size());
  for_each_code(keys_.dtype(), keys_.bytes(), size(),
                [this](size_t i, uint64_t code, const std::string* text) {
                  slots_[slot_of(code, text)] = {code, static_cast<int32_t>(i)};
                });
}

void KeyIndex::check_type(DType dtype) const {
  const DType own = keys_.dtype();
  require(is_float(dtype) == is_float(own) && is_integer(dtype) == is_integer(own),
          "the input is {}, but the attributes list {}", dtype, own);
}

int32_t KeyIndex::find(int64_t integer) const { return slots_[slot_of(integer, nullptr)].position; }

void KeyIndex::find(DType dtype, const void* elements, size_t count, int32_t* positions) const {
  for_each_code(dtype, elements, count, [&](size_t i, uint64_t code, const std::string* text) {
    positions[i] = slots_[slot_of(code, text)].position;
  });
}

}  // namespace onnxrun
