// A program's own operators, beside and in place of the built-in ones.

#include <gtest/gtest.h>

#include "tests/support/model_files.hpp"

namespace onnxrun {
namespace {

CustomOperator adding_100(const char* name, int version = 1) {
  const auto compute = [](std::span<const Value> inputs) -> std::vector<Value> {
    Tensor y = inputs[0].tensor().clone();
    for (float& element : y.data<float>()) element += 100;
    return {y};
  };
  return {"", name, version, [compute](const AttributeLookup& /*attribute*/) { return compute; }};
}

// The graph has the input "x", which is [[-2]], and the constant "w", which is [[3]].
float result_of(const std::string& nodes, const CustomOperator& custom) {
  const std::string float32 = text(2, text(1, number(1, 1)));
  const std::string graph = text(11, text(1, "x") + float32) + nodes + output("y") +
                            initializer("w", Tensor::of<float>({3}, {1, 1}));
  Session session(load(graph, {.custom_operators = {custom}}));
  return session.run({{"x", Tensor::of<float>({-2}, {1, 1})}})[0].data<float>()[0];
}

TEST(CustomOperator, IsNeitherFusedNorDroppedForItsName) {
  const std::string layer = node("MatMul", {"x", "w"}, "product") +
                            node("Relu", {"product"}, "active") + node("Identity", {"active"}, "y");
  EXPECT_EQ(result_of(layer, adding_100("Relu")), 94);
  EXPECT_EQ(result_of(layer, adding_100("MatMul")), 98);
  EXPECT_EQ(result_of(layer, adding_100("Identity")), 100);
}

TEST(CustomOperator, LeavesOtherOperatorsTheirParts) {
  EXPECT_EQ(result_of(node("ReduceLogSumExp", {"x"}, "y"), adding_100("Exp")), -2);
}

TEST(CustomOperator, LeavesEarlierOpsetsToTheBuiltInOne) {
  EXPECT_EQ(result_of(node("Neg", {"x"}, "y"), adding_100("Neg", 21)), 98);
  EXPECT_EQ(result_of(node("Neg", {"x"}, "y"), adding_100("Neg", 22)), 2);
}

}  // namespace
}  // namespace onnxrun
