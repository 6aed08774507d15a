"""The official cases that we do not pass, however they are run, each with its reason.

Run as a script, this prints them as a pattern for `onnx-run test --exclude`.
"""

_RANDOM = "the expected values come from a random stream that no runtime is asked to reproduce"
_GRADIENT = "Gradient is out of scope"

EXCEPTIONS = {
    "test_bernoulli": _RANDOM,
    "test_bernoulli_double": _RANDOM,
    "test_bernoulli_double_expanded": _RANDOM,
    "test_bernoulli_expanded": _RANDOM,
    "test_bernoulli_seed": _RANDOM,
    "test_bernoulli_seed_expanded": _RANDOM,
    "test_gradient_of_add": _GRADIENT,
    "test_gradient_of_add_and_mul": _GRADIENT,
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts a window's overhang as padding; onnx 1.22 expects the opposite of the same"
        " model, and ONNX Runtime agrees with that"
    ),
    "test_attention_4d_causal_fp16_expanded": (
        "2 of 192 values are 2 units in the last place from a Softmax that rounds every step to"
        " float16; ours rounds once, and is closer to the exact result"
    ),
}

# These expect the precision of LogSoftmax-29 from an older body, in which 1 + tiny rounds to 1.
SELF_CONTRADICTORY = [
    f"test_logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{version}"
    for bits in (16, 32, 64)
    for axis in (-1, 0, 1)
    for version in ("", "_ver18")
]
EXCEPTIONS |= dict.fromkeys(SELF_CONTRADICTORY, "onnx's own reference evaluator fails it too")

if __name__ == "__main__":
    print(f"({'|'.join(EXCEPTIONS)})$")
