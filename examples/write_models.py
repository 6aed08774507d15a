"""Writes the small models in this folder."""

from pathlib import Path

import onnx

HEADER = '<ir_version: 10, opset_import: ["": 21{}]>'

MODELS = {
    "neg": "neg (float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }",
    "bitwise_not": "bitwise_not (uint8[n] x) => (uint8[n] y) { y = BitwiseNot(x) }",
    "branch": """
        branch (bool flip, float[n] x) => (float[n] y) {
            y = If(flip) <
                then_branch = negated () => (float[n] a) { a = Neg(x) },
                else_branch = magnitude () => (float[n] b) { b = Abs(x) }
            >
        }""",
    "classifier": """
        classifier (float[batch, 3] x) => (float[batch, 2] probabilities)
        <float[3, 2] weights = {1, -1, 0.5, 2, -2, 0.25}, float[2] bias = {0.1, -0.1}> {
            product = MatMul(x, weights)
            scores = Add(product, bias)
            probabilities = Softmax(scores)
        }""",
    "level_meter": """
        level_meter (float[512] frame, float[1] state) => (float[1] level, float[1] next_state) {
            magnitudes = Abs(frame)
            current = ReduceMean(magnitudes)
            level = Mean(current, state)
            next_state = Identity(level)
        }""",
    "custom_scale": """
        custom_scale (float[n] x) => (float[n] y) { y = com.example.Scale <factor = 2.5> (x) }""",
}


def serialized(name: str) -> bytes:
    custom = ', "com.example": 1' if "com.example" in MODELS[name] else ""
    model = onnx.parser.parse_model(HEADER.format(custom) + MODELS[name])
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


if __name__ == "__main__":
    for model_name in MODELS:
        (Path(__file__).parent / f"{model_name}.onnx").write_bytes(serialized(model_name))
