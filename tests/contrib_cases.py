"""What the tests of ONNX Runtime's own operators share."""

from harness import Graph, check, draw, ort


def contrib(op, /, *inputs, outputs=1, **attributes):
    """A Case of one com.microsoft node. Unlike for node(), `opset` may be an attribute."""
    g = Graph()
    names = [None if value is None else g.input(value) for value in inputs]
    results = g.op(f"com.microsoft:{op}", *names, outputs=outputs, **attributes)
    return g.case(*([results] if outputs == 1 else results))


def like_ort(case, **tolerance):
    return check(case, ort(case), **tolerance)


def float_source(rng):
    return lambda *shape: draw(rng, "float32", shape, -1, 1)
