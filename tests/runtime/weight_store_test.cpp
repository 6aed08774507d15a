#include "runtime/weights/weight_store.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace onnxrun {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

Tensor zeros(int64_t bytes) { return Tensor::zeros(DType::uint8, {bytes}); }

class Store : public testing::Test {
 protected:
  Tensor get(const Tensor& source, std::string_view layout) {
    return store.packed({&source}, layout, [&] {
      ++packings;
      return source.clone();
    });
  }

  WeightStore store;
  int packings = 0;
};

TEST_F(Store, PacksEachLayoutOfASourceOnce) {
  const Tensor source = zeros(kMegabyte);
  const Tensor rows = get(source, "rows");
  EXPECT_EQ(get(Tensor(source), "rows").bytes(), rows.bytes());
  EXPECT_NE(get(source, "columns").bytes(), rows.bytes());
  EXPECT_NE(get(source.reshaped({2, kMegabyte / 2}), "rows").bytes(), rows.bytes());
  EXPECT_EQ(packings, 3);
}

TEST_F(Store, DoesNotMistakeANewSourceAtAnOldAddress) {
  std::vector<uint8_t> memory(kMegabyte);
  for (const uint8_t fill : {1, 2}) {
    std::ranges::fill(memory, fill);
    const Tensor source =
        Tensor::view(DType::uint8, {kMegabyte}, memory.data(), std::make_shared<int>());
    EXPECT_EQ(get(source, "rows").data<uint8_t>()[0], fill);
  }
}

TEST_F(Store, KeepsWhatIsInUseAndTheNewestOfTheRest) {
  const Tensor source = zeros(kMegabyte);
  const Tensor held = get(source, "held");
  const std::weak_ptr<const void> oldest = get(source, "oldest").owner();
  for (int layout = 0; layout < 20; ++layout) get(source, std::to_string(layout));
  EXPECT_TRUE(oldest.expired());
  packings = 0;
  get(source, "18");
  store.drop_unused();
  get(source, "held");
  EXPECT_EQ(packings, 0);
  get(source, "18");
  EXPECT_EQ(packings, 1);
}

TEST_F(Store, ACopyOfASourceFindsItsEntries) {
  const Tensor source = zeros(kMegabyte);
  const Tensor copy = source.clone();
  const Tensor packed = get(source, "rows");
  store.alias(source, copy);
  EXPECT_EQ(get(copy, "rows").bytes(), packed.bytes());
}

}  // namespace
}  // namespace onnxrun
