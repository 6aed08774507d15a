#pragma once

#include <algorithm>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>

#include "onnxrun/dtype.hpp"
#include "onnxrun/shape.hpp"

namespace onnxrun {

/// A dense row-major array. Copies share their elements; clone() makes an independent one.
class ONNXRUN_API Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();
  /// Allocates. Numbers start uninitialised, strings empty.
  Tensor(DType dtype, const Shape& shape);
  static Tensor zeros(DType dtype, const Shape& shape);

  /// Uses the caller's memory, which must outlive the tensor unless `owner` keeps it alive.
  static Tensor view(DType dtype, const Shape& shape, const void* data,
                     std::shared_ptr<const void> owner = {});
  template <std::ranges::contiguous_range Range>
  static Tensor view(Range& elements, const Shape& shape) {
    using Element = std::ranges::range_value_t<Range>;
    static_assert(kDTypeOf<Element> != DType::undefined, "not an ONNX element type");
    check_count(std::ranges::size(elements), shape);
    return view(kDTypeOf<Element>, shape, std::ranges::data(elements));
  }

  /// Copies `elements`.
  template <class T>
  static Tensor of(std::span<const T> elements, const Shape& shape) {
    return view(elements, shape).clone();
  }
  template <class T>
  static Tensor of(std::initializer_list<T> elements, const Shape& shape) {
    return view(elements, shape).clone();
  }
  template <class T>
  static Tensor scalar(const T& value) {
    return view(kDTypeOf<T>, {}, &value).clone();
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  /// The number of elements.
  size_t size() const { return size_; }
  size_t byte_size() const { return size_ * size_of(dtype_); }

  /// The elements. Throws unless T is the tensor's element type.
  template <class T>
  std::span<const T> data() const {
    check_dtype(kDTypeOf<T>);
    return {static_cast<const T*>(data_), size_};
  }
  template <class T>
  std::span<T> data() {
    check_dtype(kDTypeOf<T>);
    return {static_cast<T*>(data_), size_};
  }
  const std::byte* bytes() const { return static_cast<const std::byte*>(data_); }
  std::byte* bytes() { return static_cast<std::byte*>(data_); }

  /// False for a view of memory that the tensor does not keep alive.
  bool owns_data() const { return owner_ != nullptr; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  Tensor clone() const;
  /// This tensor if it owns its elements, otherwise a clone.
  Tensor to_owned() const { return owns_data() ? *this : clone(); }
  /// The same elements under another shape.
  Tensor reshaped(const Shape& shape) const;
  /// A copy in another numeric type, converted as by ONNX's Cast.
  Tensor cast(DType dtype) const;

 private:
  friend class Frame;
  static void check_count(size_t count, const Shape& shape);
  void check_dtype(DType wanted) const;

  void* data_ = nullptr;
  size_t size_ = 0;
  DType dtype_ = DType::undefined;
  Shape shape_;
  std::shared_ptr<const void> owner_;
};

/// For example "float32[2,3]".
ONNXRUN_API std::string describe(const Tensor& tensor);

}  // namespace onnxrun
