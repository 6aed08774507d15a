// Sparse tensors, which can be made and read. No operator takes one.

#include <algorithm>

#include "table.hpp"
#include "values/type_info.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

SparseTensor& sparse_of(const OrtValue& value) {
  require(value.sparse != nullptr, ORT_RUNTIME_EXCEPTION, "the value is no sparse tensor");
  return *value.sparse;
}

const SparseTensor& filled(const OrtValue& value) {
  const SparseTensor& sparse = sparse_of(value);
  require(sparse.format != ORT_SPARSE_UNDEFINED, ORT_FAIL, "the sparse tensor has no indices yet");
  return sparse;
}

Tensor view_of(DType dtype, const Shape& shape, const void* data) {
  return Tensor::view(dtype, shape, shape.elements() == 0 ? data : non_null(data, "an array"));
}

// Where a caller's indices lie. Each of the functions below checks those of one format.
struct Indices {
  OrtSparseFormat format;
  Tensor inner;
  Tensor outer;
};

// A position in the flattened tensor for each value, or else a row and a column.
Indices coo_indices(const Tensor& values, const int64_t* indices, size_t count) {
  const auto size = static_cast<int64_t>(values.size());
  require(count == size || count == 2 * size, ORT_INVALID_ARGUMENT, "got {} indices for {} values",
          count, size);
  return {ORT_SPARSE_COO,
          view_of(DType::int64, count == size ? Shape{size} : Shape{size, 2}, indices)};
}

// A column for each value, and where each row starts and the last one ends.
Indices csr_indices(const SparseTensor& sparse, const Tensor& values, const int64_t* inner,
                    size_t inner_count, const int64_t* outer, size_t outer_count) {
  require(sparse.dense_shape.size() == 2, ORT_FAIL, "only a matrix can be in CSR form");
  const int64_t starts = inner_count == 0 ? 0 : sparse.dense_shape[0] + 1;
  require(inner_count == values.size() && outer_count == starts, ORT_FAIL,
          "got {} inner and {} outer indices for {} values in {} rows", inner_count, outer_count,
          values.size(), sparse.dense_shape[0]);
  return {ORT_SPARSE_CSRC, view_of(DType::int64, {static_cast<int64_t>(inner_count)}, inner),
          view_of(DType::int64, {starts}, outer)};
}

// A row and a column for each block. The values' first two axes are those of one block.
Indices block_indices(const Tensor& values, const Shape& shape, const int32_t* indices) {
  const bool fits = values.size() == 0
                        ? shape.elements() == 0
                        : values.rank() >= 3 && shape == Shape{2, values.shape().elements(2)};
  if (!fits) {
    fail(ORT_FAIL, "indices of shape {} do not fit the blocks {}", to_string(shape),
         describe(values));
  }
  return {ORT_SPARSE_BLOCK_SPARSE, view_of(DType::int32, shape, indices)};
}

void use(SparseTensor& sparse, const Indices& indices) {
  require(sparse.format == ORT_SPARSE_UNDEFINED, ORT_FAIL, "the tensor has indices already");
  require(sparse.allocator == nullptr, ORT_FAIL, "a tensor with an allocator must be filled");
  sparse.format = indices.format;
  sparse.indices = indices.inner;
  sparse.outer_indices = indices.outer;
}

void fill(SparseTensor& sparse, const Tensor& values, const Indices& indices) {
  require(sparse.format == ORT_SPARSE_UNDEFINED, ORT_FAIL, "the tensor is filled already");
  require(sparse.allocator != nullptr, ORT_FAIL, "the tensor has no allocator to fill it with");
  sparse.values = clone_tensor(values, *sparse.allocator);
  sparse.indices = clone_tensor(indices.inner, *sparse.allocator);
  if (indices.format == ORT_SPARSE_CSRC) {
    sparse.outer_indices = clone_tensor(indices.outer, *sparse.allocator);
  }
  sparse.format = indices.format;
}

// Strings come as an array of C strings.
Tensor given_values(const SparseTensor& sparse, const OrtMemoryInfo& memory, const Shape& shape,
                    const void* data) {
  require(memory.is_accessible(), ORT_FAIL, "onnxrun cannot reach the memory \"{}\"", memory.name);
  if (sparse.dtype != DType::string) return view_of(sparse.dtype, shape, data);
  Tensor strings(DType::string, shape);
  std::ranges::transform(array_of(static_cast<const char* const*>(data), strings.size()),
                         strings.data<std::string>().begin(),
                         [](const char* text) { return non_null(text, "a string"); });
  return strings;
}

const Tensor& indices_of(const OrtValue& value, OrtSparseIndicesFormat wanted) {
  const SparseTensor& sparse = filled(value);
  const OrtSparseFormat format = wanted == ORT_SPARSE_COO_INDICES ? ORT_SPARSE_COO
                                 : wanted == ORT_SPARSE_BLOCK_SPARSE_INDICES
                                     ? ORT_SPARSE_BLOCK_SPARSE
                                     : ORT_SPARSE_CSRC;
  require(sparse.format == format, ORT_FAIL, "the tensor's indices are in another format");
  return wanted == ORT_SPARSE_CSR_OUTER_INDICES ? sparse.outer_indices : sparse.indices;
}

void define_copying(OrtApi& api) {
  define<&OrtApi::CreateSparseTensorAsOrtValue>(
      api, [](OrtAllocator& allocator, const int64_t* dims, size_t rank,
              ONNXTensorElementDataType type, OrtValue*& out) {
        SparseTensor sparse{dtype_of(type), shape_of(dims, rank), &allocator};
        out = new OrtValue{{}, info_of(allocator), std::make_shared<SparseTensor>(sparse)};
      });
  define<&OrtApi::FillSparseTensorCoo>(
      api, [](OrtValue& value, const OrtMemoryInfo& memory, const int64_t* dims, size_t rank,
              const void* data, const int64_t* indices, size_t count) {
        SparseTensor& sparse = sparse_of(value);
        const Tensor values = given_values(sparse, memory, shape_of(dims, rank), data);
        fill(sparse, values, coo_indices(values, indices, count));
      });
  define<&OrtApi::FillSparseTensorCsr>(
      api, [](OrtValue& value, const OrtMemoryInfo& memory, const int64_t* dims, size_t rank,
              const void* data, const int64_t* inner, size_t inner_count, const int64_t* outer,
              size_t outer_count) {
        SparseTensor& sparse = sparse_of(value);
        const Tensor values = given_values(sparse, memory, shape_of(dims, rank), data);
        fill(sparse, values, csr_indices(sparse, values, inner, inner_count, outer, outer_count));
      });
  define<&OrtApi::FillSparseTensorBlockSparse>(
      api,
      [](OrtValue& value, const OrtMemoryInfo& memory, const int64_t* dims, size_t rank,
         const void* data, const int64_t* index_dims, size_t index_rank, const int32_t* indices) {
        SparseTensor& sparse = sparse_of(value);
        const Tensor values = given_values(sparse, memory, shape_of(dims, rank), data);
        fill(sparse, values, block_indices(values, shape_of(index_dims, index_rank), indices));
      });
}

void define_borrowing(OrtApi& api) {
  define<&OrtApi::CreateSparseTensorWithValuesAsOrtValue>(
      api, [](const OrtMemoryInfo& memory, void* data, const int64_t* dims, size_t rank,
              const int64_t* value_dims, size_t value_rank, ONNXTensorElementDataType type,
              OrtValue*& out) {
        SparseTensor sparse{dtype_of(type), shape_of(dims, rank)};
        require(sparse.dtype != DType::string, ORT_INVALID_ARGUMENT,
                "strings cannot lie in the caller's memory; use CreateSparseTensorAsOrtValue");
        sparse.values = view_of(sparse.dtype, shape_of(value_dims, value_rank), data);
        out = new OrtValue{{}, memory, std::make_shared<SparseTensor>(sparse)};
      });
  define<&OrtApi::UseCooIndices>(api, [](OrtValue& value, int64_t* indices, size_t count) {
    SparseTensor& sparse = sparse_of(value);
    use(sparse, coo_indices(sparse.values, indices, count));
  });
  define<&OrtApi::UseCsrIndices>(api, [](OrtValue& value, int64_t* inner, size_t inner_count,
                                         int64_t* outer, size_t outer_count) {
    SparseTensor& sparse = sparse_of(value);
    use(sparse, csr_indices(sparse, sparse.values, inner, inner_count, outer, outer_count));
  });
  define<&OrtApi::UseBlockSparseIndices>(
      api, [](OrtValue& value, const int64_t* dims, size_t rank, int32_t* indices) {
        SparseTensor& sparse = sparse_of(value);
        use(sparse, block_indices(sparse.values, shape_of(dims, rank), indices));
      });
}

void define_reading(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  define<&OrtApi::IsSparseTensor>(
      api, [](const OrtValue& value, int& out) { out = value.sparse != nullptr; });
  define<&OrtApi::GetSparseTensorFormat>(
      api, [](const OrtValue& value, OrtSparseFormat& out) { out = sparse_of(value).format; });
  define<&OrtApi::GetSparseTensorValuesTypeAndShape>(api, [](const OrtValue& value, Info*& out) {
    const Tensor& values = filled(value).values;
    out = new Info(tensor_info(values.dtype(), values.shape()));
  });
  define<&OrtApi::GetSparseTensorValues>(api, [](const OrtValue& value, const void*& out) {
    const Tensor& values = filled(value).values;
    require(values.dtype() != DType::string, ORT_INVALID_ARGUMENT,
            "strings are read with GetStringTensorContent");
    out = values.bytes();
  });
  define<&OrtApi::GetSparseTensorIndicesTypeShape>(
      api, [](const OrtValue& value, OrtSparseIndicesFormat format, Info*& out) {
        const Tensor& indices = indices_of(value, format);
        out = new Info(tensor_info(indices.dtype(), indices.shape()));
      });
  define<&OrtApi::GetSparseTensorIndices>(
      api,
      [](const OrtValue& value, OrtSparseIndicesFormat format, size_t& count, const void*& out) {
        const Tensor& indices = indices_of(value, format);
        count = indices.size();
        out = indices.bytes();
      });
}

}  // namespace

void define_sparse_tensors(OrtApi& api) {
  define_copying(api);
  define_borrowing(api);
  define_reading(api);
}

}  // namespace onnxrun::ort_abi
