"""Models that ask for too much, as onnx-run meets them."""

import resource
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ENDLESS = """
    g (float x) => (float y) <bool yes = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool c, float v) {}>
    }"""
HUGE = "g () => (y) <int64[1] shape = {%d}> { y = ConstantOfShape(shape) }"


def test_timeout_stops_an_endless_loop(cli):
    assert "timeout of 0.05 s" in cli.error(cli.model(ENDLESS), "--timeout", 0.05)


def test_timeout_stops_one_long_node(cli):
    model = cli.model("g (double[1,1,n] x, double[1,1,k] w) => (y) { y = Conv(x, w) }")
    sizes = ["--dim", "n=2000000", "--dim", "k=1000000"]
    assert "timeout of 0.01 s" in cli.error(model, *sizes, "--timeout", 0.01, "--threads", 1)


def test_memory_limit(cli, neg):
    model = cli.model(HUGE % 2**21)
    assert "memory limit of 4194304 bytes" in cli.error(model, "--max-memory", "4M")
    cli(model, "--max-memory", "20M")
    assert "memory limit" in cli.error(neg, "--dim", "batch=1000", "--max-memory", "1k")


def test_memory_limit_holds_while_loading(cli):
    model = cli.parse("g () => (y) { y = Shape(w) }")
    values = numpy_helper.from_array(np.ones(1, np.float32), "w")
    indices = numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**28]))
    assert "memory limit" in cli.error(cli.save(model), "--max-memory", "100M")


@pytest.mark.parametrize("elements", [2**30, 2**50])
def test_failed_allocation(cli, elements):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    assert "out of memory" in cli.error(cli.model(HUGE % elements), preexec_fn=limit_memory)


def test_parts_of_an_empty_tensor_count_as_memory(cli):
    model = cli.model("g (float[0,n] x) => (y) { y = SplitToSequence<axis = 1>(x) }")
    assert "memory limit" in cli.error(model, "--dim", "n=1000000", "--max-memory", "1M")
    assert "out of memory" in cli.error(model, "--dim", f"n={2**45}")


def test_rank_limit(cli):
    cli(cli.identity(np.float32, [1] * 16))
    assert "limit of 16" in cli.error(cli.identity(np.float32, [1] * 17))


def nested_ifs(cli, depth):
    def branch(node):
        return helper.make_graph([node], "b", [], [helper.make_empty_tensor_value_info("y")])

    model = cli.parse("g (bool c) => (bool y) {}")
    leaf = helper.make_node("Not", ["c"], ["y"])
    # Built from the outside in, since copying a deep message exceeds Python's protobuf limits.
    graph = model.graph
    for _ in range(depth):
        node = graph.node.add()
        node.CopyFrom(helper.make_node("If", ["c"], ["y"], else_branch=branch(leaf)))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name="y")
    graph.node.append(leaf)
    return cli.save(model)


def test_nesting_limit(cli):
    assert cli.data(nested_ifs(cli, 64), "-i", "true") == [False]
    assert "nested more than 64 deep" in cli.error(nested_ifs(cli, 65))


def calls(cli, depth, fan_out, **attributes):
    """Each function calls the next so many times."""
    model = cli.parse("g (float x) => (float y) { y = vendor.f0(x) }")
    names = ["x", *(f"t{i}" for i in range(fan_out - 1)), "y"]
    for level in range(depth):
        callee = {"op_type": f"f{level + 1}", "domain": "vendor"}
        if level + 1 == depth:
            callee = {"op_type": "Neg", **attributes}
        nodes = [
            helper.make_node(inputs=[names[i]], outputs=[names[i + 1]], **callee)
            for i in range(fan_out)
        ]
        function = helper.make_function("vendor", f"f{level}", ["x"], ["y"], nodes, [])
        model.functions.append(function)
    return cli.save(model)


def test_function_limits(cli):
    assert cli.data(calls(cli, 100, 1), "-i", "2") == [-2]
    assert "more than 100 deep" in cli.error(calls(cli, 101, 1))
    assert "limit of 1000000 nodes" in cli.error(calls(cli, 40, 2))
    bulky = calls(cli, 15, 2, doc_string="x" * 2**20)
    assert "limit of 2 GB" in cli.error(bulky)


def test_declared_size_is_not_trusted(cli):
    model = cli.parse("g () => (y) { y = Neg(w) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2**40], raw_data=b"1")
    assert "1 are stored" in cli.error(cli.save(model))


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "long.wav",
            b"RIFF\0\0\0\0WAVEfmt " + struct.pack("<I2H2I2H", 16, 1, 1, 8, 8, 1, 8) + b"data",
        ),
        ("wide.ppm", b"P6 20000 20000 255\n"),
    ],
    ids=["sound", "image"],
)
def test_media_past_a_limit_are_refused_unread(cli, name, header):
    def leave_no_room_for_the_file():
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    with open(name, "wb") as file:
        file.write(header)
        file.truncate(1_500_000_000)
    message = cli.error(cli.identity(np.float32), "-i", name, preexec_fn=leave_no_room_for_the_file)
    assert "the limit is 268" in message
