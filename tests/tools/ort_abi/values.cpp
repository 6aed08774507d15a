// Tensors, sequences and maps, and the memory that they lie in.

#include "support.hpp"

namespace {

using Values = WithEnvironment;

Ort::MemoryInfo cpu() { return Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault); }

TEST_F(Values, MemoryInfoKeepsWhatItWasGiven) {
  const auto arena = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeCPUInput);
  EXPECT_EQ(arena.GetAllocatorName(), "Cpu");
  EXPECT_EQ(arena.GetAllocatorType(), OrtArenaAllocator);
  EXPECT_EQ(arena.GetMemoryType(), OrtMemTypeCPUInput);
  EXPECT_EQ(arena.GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  EXPECT_FALSE(arena == cpu());
  EXPECT_TRUE(Ort::MemoryInfo("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault) == cpu());
  EXPECT_TRUE(Ort::AllocatorWithDefaultOptions().GetInfo() == cpu());

  const Ort::MemoryInfo cuda("Cuda", OrtDeviceAllocator, 3, OrtMemTypeDefault);
  EXPECT_EQ(cuda.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(cuda.GetDeviceId(), 3);
  EXPECT_EQ(cuda.GetVendorId(), 0x10DE);
  const Ort::MemoryInfo own("own", OrtMemoryInfoDeviceType_NPU, 5, 2,
                            OrtDeviceMemoryType_HOST_ACCESSIBLE, 0, OrtDeviceAllocator);
  EXPECT_EQ(own.GetDeviceMemoryType(), OrtDeviceMemoryType_HOST_ACCESSIBLE);
  EXPECT_EQ(own.GetMemoryType(), OrtMemTypeCPU);
  EXPECT_EQ(CODE_OF(Ort::MemoryInfo("Abacus", OrtDeviceAllocator, 0, OrtMemTypeDefault)),
            ORT_INVALID_ARGUMENT);
}

TEST_F(Values, DefaultAllocatorAlignsToACacheLine) {
  Ort::AllocatorWithDefaultOptions standard;
  void* block = standard.Alloc(100);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
  standard.Free(block);
  EXPECT_EQ(standard.Alloc(0), nullptr);
  EXPECT_TRUE(standard.GetStats().GetKeyValuePairs().empty());
}

TEST_F(Values, TensorTakesItsMemoryFromTheAllocatorAndGivesItBack) {
  CountingAllocator counting;
  const Dims shape{2, 3};
  {
    Ort::Value value = Ort::Value::CreateTensor<float>(&counting, shape.data(), 2);
    EXPECT_EQ(counting.blocks, 1);
    EXPECT_EQ(dims(value), shape);
    EXPECT_EQ(value.GetTensorSizeInBytes(), 24);
    EXPECT_TRUE(value.GetTensorMemoryInfo() == counting.memory);
    EXPECT_EQ(&value.At<float>({1, 2}), value.GetTensorMutableData<float>() + 5);
    EXPECT_EQ(CODE_OF(value.At<float>({2, 0})), ORT_INVALID_ARGUMENT);
    EXPECT_EQ(CODE_OF(value.At<float>({0})), ORT_INVALID_ARGUMENT);
  }
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Values, DeleterOwnsTheMemoryOnlyAfterSuccess) {
  CountingAllocator counting;
  void* block = counting.Alloc(&counting, 8);
  const auto wrap = [&](int64_t count) {
    return Ort::Value::CreateTensor(&counting, block, 8, &count, 1, kFloat);
  };
  EXPECT_EQ(CODE_OF(wrap(3)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(counting.blocks, 1);
  EXPECT_EQ(wrap(2).GetTensorRawData(), block);
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Values, ViewUsesTheCallersMemory) {
  Floats data{1, 2, 3, 4};
  const Ort::Value value = view(data, {3});
  EXPECT_EQ(value.GetTensorData<float>(), data.data());
  EXPECT_TRUE(value.IsTensor() && value.HasValue() && !value.IsSparseTensor());
  EXPECT_EQ(value.GetTypeInfo().GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(dims(view(data, {})), Dims{});
  Floats none;
  EXPECT_EQ(dims(view(none, {0, 5})), (Dims{0, 5}));

  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  ASSERT_EQ(code(api().GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank)),
            ORT_OK);
  EXPECT_EQ(type, kFloat);
  EXPECT_EQ(Dims(sizes, sizes + rank), Dims{3});
}

TEST_F(Values, WrongShapesAndTypesAreRefused) {
  Floats data{1, 2};
  EXPECT_EQ(CODE_OF(view(data, {3})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(view(data, {-1})), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(tensor<float>({}, {2, -2})), ORT_FAIL);
  EXPECT_NE(CODE_OF(view(data, {int64_t{1} << 62})), ORT_OK);
  EXPECT_NE(CODE_OF(view(data, {int64_t{1} << 40, int64_t{1} << 40})), ORT_OK);
  for (const int number : {0, 31}) {
    const auto type = static_cast<ONNXTensorElementDataType>(number);
    EXPECT_EQ(CODE_OF(Ort::Value::CreateTensor(allocator(), nullptr, 0, type)),
              ORT_NOT_IMPLEMENTED);
  }
}

TEST_F(Values, EachElementTypeHasItsSize) {
  // Of five elements. Those of four and two bits share bytes.
  const std::vector<size_t> bytes{20, 5, 5,  10, 10, 20, 40, 0, 5, 10, 40, 20, 40,
                                  0,  0, 10, 5,  5,  5,  5,  3, 3, 3,  2,  2,  5};
  const int64_t count = 5;
  for (size_t number = 1; number <= bytes.size(); ++number) {
    if (bytes[number - 1] == 0) continue;
    const auto type = static_cast<ONNXTensorElementDataType>(number);
    const Ort::Value value = Ort::Value::CreateTensor(allocator(), &count, 1, type);
    EXPECT_EQ(value.GetTensorSizeInBytes(), bytes[number - 1]) << number;
    EXPECT_EQ(value.GetTensorTypeAndShapeInfo().GetElementType(), type);
  }
}

TEST_F(Values, StringsAreReadWholeOrOneByOne) {
  Ort::Value value = strings({"This", "", "tëst"});
  value.FillStringTensorElement("is", 1);
  EXPECT_EQ(texts(value), (Strings{"This", "is", "tëst"}));
  std::copy_n("a\0b", 3, value.GetResizedStringTensorElementBuffer(2, 3));

  std::string joined(value.GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(3);
  value.GetStringTensorContent(joined.data(), joined.size(), offsets.data(), 3);
  EXPECT_EQ(joined, std::string("Thisisa\0b", 9));
  EXPECT_EQ(offsets, (std::vector<size_t>{0, 4, 6}));

  EXPECT_EQ(CODE_OF(value.GetStringTensorContent(joined.data(), 8, offsets.data(), 3)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(value.GetStringTensorContent(joined.data(), 9, offsets.data(), 2)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(value.GetStringTensorElement(3, 0, joined.data())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(value.GetStringTensorElementLength(3)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.FillStringTensorElement("x", 3)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.FillStringTensor(Names{"x"}.data(), 1)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(value.GetTensorSizeInBytes()), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(floats({1}).GetStringTensorDataLength()), ORT_FAIL);
}

TEST_F(Values, SequenceOutlivesItsPartsAndHandsOutCopies) {
  const Ort::Value sequence = Ort::Value::CreateSequence(list(floats({1}), floats({2, 3})));
  EXPECT_EQ(sequence.GetCount(), 2);
  CountingAllocator counting;
  Ort::Value second = sequence.GetValue(1, &counting);
  EXPECT_EQ(counting.blocks, 1);
  second.At<float>({0}) = 9;
  EXPECT_EQ(elements(sequence.GetValue(1, allocator())), (Floats{2, 3}));

  const Ort::TypeInfo item = sequence.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(item.GetTensorTypeAndShapeInfo().GetElementType(), kFloat);
  EXPECT_EQ(CODE_OF(sequence.GetValue(2, allocator())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence.GetValue(-1, allocator())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence.GetTensorRawData()), ORT_RUNTIME_EXCEPTION);
  EXPECT_EQ(CODE_OF(sequence.GetTensorTypeAndShapeInfo()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(sequence.GetTensorSizeInBytes()), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(CODE_OF(sequence.GetStringTensorDataLength()), ORT_NOT_IMPLEMENTED);
  EXPECT_EQ(CODE_OF(second.GetCount()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateSequence(list(floats({1}), strings({"a"})))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateSequence({})), ORT_FAIL);
}

TEST_F(Values, SequenceSharesTheElementsOfItsTensorsButAMapCopiesThem) {
  Floats data{1};
  const Ort::Value sequence = Ort::Value::CreateSequence(list(view(data, {1})));
  const Ort::Value map = Ort::Value::CreateMap(strings({"a"}), view(data, {1}));
  data[0] = 2;
  EXPECT_EQ(elements(sequence.GetValue(0, allocator())), Floats{2});
  EXPECT_EQ(elements(map.GetValue(1, allocator())), Floats{1});

  const Ort::Value maps = Ort::Value::CreateSequence(
      list(Ort::Value::CreateMap(tensor<int64_t>({5}, {1}), floats({7}))));
  EXPECT_EQ(maps.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetONNXType(),
            ONNX_TYPE_MAP);
  EXPECT_EQ(elements(maps.GetValue(0, allocator()).GetValue(1, allocator())), Floats{7});
}

TEST_F(Values, MapIsInTheOrderOfItsKeys) {
  const Ort::Value map = Ort::Value::CreateMap(strings({"b", "a", "b"}), floats({1, 2, 3}));
  EXPECT_EQ(map.GetCount(), 2);
  EXPECT_EQ(texts(map.GetValue(0, allocator())), (Strings{"a", "b"}));
  EXPECT_EQ(elements(map.GetValue(1, allocator())), (Floats{2, 1}));

  const Ort::TypeInfo type = map.GetTypeInfo();
  EXPECT_EQ(type.GetMapTypeInfo().GetMapKeyType(), kString);
  EXPECT_EQ(type.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(),
            kFloat);
  EXPECT_EQ(CODE_OF(map.GetValue(2, allocator())), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateMap(strings({"a"}), floats({1, 2}))), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::Value::CreateMap(floats({1}), floats({1}))), ORT_FAIL);
}

TEST_F(Values, ShapeInformationCanBeBuilt) {
  const Strings names{"batch", ""};
  const Ort::TensorTypeAndShapeInfo info(kInt64, {-1, 3}, &names);
  EXPECT_EQ(info.GetElementType(), kInt64);
  EXPECT_EQ(info.GetShape(), (Dims{-1, 3}));
  EXPECT_STREQ(info.GetSymbolicDimensions()[0], "batch");
  EXPECT_EQ(Ort::TensorTypeAndShapeInfo(kInt64, {2, 3}).GetElementCount(), 6);
  EXPECT_EQ(CODE_OF(info.GetElementCount()), ORT_FAIL);
  EXPECT_EQ(CODE_OF(Ort::TensorTypeAndShapeInfo(kInt64, {-2})), ORT_INVALID_ARGUMENT);

  Dims room{7, 7, 7};
  EXPECT_EQ(code(api().GetDimensions(info, room.data(), 1)), ORT_OK);
  EXPECT_EQ(room, (Dims{-1, 7, 7}));
  EXPECT_EQ(code(api().GetDimensions(info, room.data(), 3)), ORT_OK);
  EXPECT_EQ(room, (Dims{-1, 3, 7}));
}

class SparseValues : public WithEnvironment {
 protected:
  template <class T>
  static std::vector<T> indices(const Ort::Value& value, OrtSparseIndicesFormat format) {
    size_t count = 0;
    const T* first = value.GetSparseTensorIndicesData<T>(format, count);
    return {first, first + count};
  }
  Ort::Value borrowing(const Dims& value_shape) {
    return Ort::Value::CreateSparseTensor(cpu(), data.data(), dense,
                                          {value_shape.data(), value_shape.size()});
  }

  Floats data{1, 2};
  const Dims two{2};
  const Dims three_by_three{3, 3};
  const Ort::Value::Shape dense{three_by_three.data(), 2};
};

TEST_F(SparseValues, BorrowCoordinates) {
  Ort::Value value = borrowing(two);
  EXPECT_TRUE(value.IsSparseTensor() && !value.IsTensor());
  EXPECT_EQ(value.GetSparseFormat(), ORT_SPARSE_UNDEFINED);
  Dims coordinates{0, 1, 2, 2};
  EXPECT_EQ(CODE_OF(value.UseCooIndices(coordinates.data(), 3)), ORT_INVALID_ARGUMENT);
  value.UseCooIndices(coordinates.data(), 4);
  EXPECT_EQ(CODE_OF(value.UseCooIndices(coordinates.data(), 4)), ORT_FAIL);

  EXPECT_EQ(value.GetSparseFormat(), ORT_SPARSE_COO);
  EXPECT_EQ(value.GetTypeInfo().GetONNXType(), ONNX_TYPE_SPARSETENSOR);
  EXPECT_EQ(dims(value), three_by_three);
  EXPECT_EQ(value.GetSparseTensorValues<float>(), data.data());
  EXPECT_EQ(value.GetSparseTensorIndicesTypeShapeInfo(ORT_SPARSE_COO_INDICES).GetShape(),
            (Dims{2, 2}));
  EXPECT_EQ(indices<int64_t>(value, ORT_SPARSE_COO_INDICES), coordinates);
  EXPECT_EQ(CODE_OF(indices<int64_t>(value, ORT_SPARSE_CSR_INNER_INDICES)), ORT_FAIL);
  EXPECT_EQ(CODE_OF(floats({1}).GetSparseFormat()), ORT_RUNTIME_EXCEPTION);
}

TEST_F(SparseValues, BorrowBlocks) {
  Ort::Value value = borrowing({1, 1, 2});
  std::vector<int32_t> blocks{0, 2, 1, 2};
  const Dims shape{2, 2};
  value.UseBlockSparseIndices({shape.data(), 2}, blocks.data());
  EXPECT_EQ(value.GetSparseFormat(), ORT_SPARSE_BLOCK_SPARSE);
  EXPECT_EQ(indices<int32_t>(value, ORT_SPARSE_BLOCK_SPARSE_INDICES), blocks);
}

TEST_F(SparseValues, CopyRows) {
  CountingAllocator counting;
  {
    Ort::Value value = Ort::Value::CreateSparseTensor<float>(&counting, dense);
    const Dims columns{1, 2};
    const Dims starts{0, 1, 1, 2};
    value.FillSparseTensorCsr(cpu(), {two.data(), 1, {data.data()}}, columns.data(), 2,
                              starts.data(), 4);
    data[1] = 0;
    EXPECT_GT(counting.blocks, 0);
    EXPECT_EQ(value.GetSparseTensorValues<float>()[1], 2);
    EXPECT_EQ(value.GetSparseTensorValuesTypeAndShapeInfo().GetShape(), two);
    EXPECT_EQ(indices<int64_t>(value, ORT_SPARSE_CSR_INNER_INDICES), columns);
    EXPECT_EQ(indices<int64_t>(value, ORT_SPARSE_CSR_OUTER_INDICES), starts);
  }
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(SparseValues, CopyStrings) {
  Ort::Value value = Ort::Value::CreateSparseTensor(allocator(), dense, kString);
  Names words{"one", "two"};
  const Dims positions{1, 8};
  value.FillSparseTensorCoo(cpu(), {two.data(), 1, {.str = words.data()}}, positions.data(), 2);
  EXPECT_EQ(value.GetStringTensorElement(1), "two");
  EXPECT_EQ(indices<int64_t>(value, ORT_SPARSE_COO_INDICES), positions);
  EXPECT_EQ(CODE_OF(value.GetSparseTensorValues<char>()), ORT_INVALID_ARGUMENT);
}

}  // namespace
