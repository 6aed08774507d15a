"""Finding the node at which two runs part."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

LAYERS = 12


def deep_model(rng):
    """Layers of a product, a bias, Tanh and a residual sum. Each node has its output's name."""
    lines = [
        f"[p{i}] p{i} = MatMul(x{i}, w{i}) [s{i}] s{i} = Add(p{i}, b{i}) "
        f"[t{i}] t{i} = Tanh(s{i}) [x{i + 1}] x{i + 1} = Add(x{i}, t{i})"
        for i in range(LAYERS)
    ]
    weights = [
        numpy_helper.from_array(rng.normal(0, 0.3, shape).astype(np.float32), f"{kind}{i}")
        for i in range(LAYERS)
        for kind, shape in [("w", (32, 32)), ("b", 32)]
    ]
    return f"g (float[4,32] x0) => (float[4,32] x{LAYERS}) {{ {' '.join(lines)} }}", weights


def save_reference(model, feeds):
    """Every value, as ONNX Runtime computes it."""
    whole = onnx.ModelProto.FromString(model.SerializeToString())
    names = [node.output[0] for node in whole.graph.node]
    whole.graph.ClearField("output")
    whole.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    values = onnxruntime.InferenceSession(whole.SerializeToString()).run(None, feeds)
    np.savez("inputs.npz", **feeds)
    np.savez("reference.npz", **dict(zip(names, values, strict=True)))


def report(cli, model):
    arguments = [cli.save(model), "-i", "inputs.npz", "--expect", "reference.npz"]
    return cli(*arguments, status=1).stdout.splitlines()


@pytest.mark.parametrize(("weight", "node"), [("w0", "p0"), ("b5", "s5"), ("w9", "p9")])
def test_a_changed_node_is_named_first(cli, rng, weight, node):
    text, weights = deep_model(rng)
    model = cli.parse(text)
    model.graph.initializer.extend(weights)
    save_reference(model, {"x0": rng.normal(size=(4, 32)).astype(np.float32)})
    (changed,) = (tensor for tensor in model.graph.initializer if tensor.name == weight)
    changed.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(changed) * 1.02, weight))
    assert f'"{node}"' in report(cli, model)[1]


def test_magnified_rounding_does_not_hide_a_fault(cli):
    """The sine of a large phase shows the phase's rounding in its third digit."""
    text = """g (float[3] x) => (float[3] y) {
        [phase] p = Exp(x) [sine] s = Sin(p) [fault] f = Abs(x) [sum] y = Add(s, f) }"""
    x = np.float32([11, 11.5, -2])
    phase = np.nextafter(np.exp(x), np.float32(0)) - np.float32(0.02) * (x > 0)
    np.savez("inputs.npz", x=x)
    np.savez("reference.npz", p=phase, s=np.sin(phase), f=np.abs(x) * 1.002)
    lines = report(cli, cli.parse(text))
    assert '"fault" (Abs)' in lines[1] and lines[2] == ""
    assert lines[3].startswith('the first to differ is "s"')


def test_nan_is_blamed_on_the_node_that_makes_it(cli):
    text = "g (float[2] x) => (float[2] y) { [root] r = Sqrt(x) [negation] y = Neg(r) }"
    np.savez("inputs.npz", x=np.float32([-1, 4]))
    np.savez("reference.npz", r=[0.0, 2], y=[0.0, -2])
    lines = report(cli, cli.parse(text))
    assert '"root" (Sqrt)' in lines[1] and lines[2] == ""


def test_compare_finds_the_fusion_that_rounds_otherwise(cli, rng):
    """As written, float16 keeps nothing of a small number beside 2048. Optimised, it is float32."""
    model = cli.parse("""g (float16[4,8] x) => (float16[4,8] y) {
        [first] a = MatMul(x, w) [second] b = MatMul(a, w) [up] c = Add(b, large)
        [down] d = Sub(c, large) [third] y = MatMul(d, w) }""")
    for name, array in {"w": rng.normal(0, 0.3, (8, 8)), "large": np.full(8, 2048)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float16(array), name))
    lines = cli("compare", cli.save(model), status=1).stdout.splitlines()
    assert '"down" (Sub)' in lines[1]
    assert lines[-1] == "optimised against unoptimised: 0 matched, 1 differed"
    assert "1 matched" in cli("compare", "model.onnx", "--atol", 9).stdout


def test_compare_of_runs_that_agree(cli, chain):
    done = cli("compare", chain, "-i", "-", "--precision", "fast", input=b"[1,-2]")
    assert done.stdout.splitlines()[1:] == [
        "a       0.0e+00",
        "fast against exact: 1 matched, 0 differed",
    ]
    cli.error("compare", chain, "--no-optimize", status=2)
