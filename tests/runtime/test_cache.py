"""The cache of packed weights: it may save time, and must never change a result."""

import os
import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxrun
from harness import Graph, assert_same, draw, ort, run


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "deep" / "cache"


def network(rng):
    """Weights that are packed while loading, on the first run, and not at all."""
    g = Graph(opset=21)
    weights = lambda *shape: draw(rng, "float32", shape, -0.1, 0.1)  # noqa: E731
    x = g.op("Conv", g.input(weights(1, 32, 24, 24)), weights(32, 32, 3, 3), pads=[1] * 4)
    x = g.op(
        "MatMul",
        g.op("Reshape", g.op("Mul", x, weights(32, 24, 24)), [32, 1, 576]),
        weights(576, 48),
    )
    codes = g.op("DequantizeLinear", draw(rng, "int8", [48, 96]), np.float32(0.01))
    x = g.op(
        "LSTM", g.op("MatMul", x, codes), weights(1, 64, 96), weights(1, 64, 16), hidden_size=16
    )
    integers = g.op(
        "MatMulInteger", g.input(draw(rng, "uint8", [2, 96])), draw(rng, "uint8", [96, 80])
    )
    return g.case(x, integers)


def cached_run(case, cache):
    options = onnxrun.SessionOptions(cache=cache)
    return onnxrun.InferenceSession(case.model.SerializeToString(), options).run(None, case.feeds)


def contents(cache):
    return {path.name: path.read_bytes() for path in cache.iterdir()}


def identities(cache):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.iterdir()}


def test_a_later_load_writes_nothing(rng, cache):
    case = network(rng)
    expected = run(case)
    assert_same(expected, ort(case))
    assert_same(cached_run(case, cache), expected, exact=True)
    written = identities(cache)
    assert len(written) >= 6
    assert_same(cached_run(case, cache), expected, exact=True)
    assert identities(cache) == written


def flipped(data, offset):
    changed = bytearray(data)
    changed[offset] ^= 0x40
    return bytes(changed)


DAMAGES = {
    **{
        f"byte {n}": lambda data, n=n: flipped(data, n)
        for n in (0, 3, 4095, -65, -64, -48, -41, -1)
    },
    "middle byte": lambda data: flipped(data, len(data) // 2),
    **{f"cut at {n}": lambda data, n=n: data[:n] for n in (0, 1, 64, 4096, -4096, -64, -1)},
    "longer": lambda data: data + bytes(64),
    "zeros": lambda data: bytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_files_are_replaced(rng, cache, damage):
    case = network(rng)
    expected = cached_run(case, cache)
    sizes = {name: len(data) for name, data in contents(cache).items()}
    damaged = {name: DAMAGES[damage](data) for name, data in contents(cache).items()}
    for name, data in damaged.items():
        (cache / name).write_bytes(data)
    assert_same(cached_run(case, cache), expected, exact=True)
    rebuilt = contents(cache)
    assert {name: len(data) for name, data in rebuilt.items()} == sizes
    assert all(rebuilt[name] != damaged[name] for name in damaged)


def test_a_file_under_the_name_of_another_is_ignored(rng, cache):
    case = network(rng)
    expected = cached_run(case, cache)
    files = contents(cache)
    for name, data in zip(files, [*files.values()][1:] + [*files.values()][:1], strict=True):
        (cache / name).write_bytes(data)
    assert_same(cached_run(case, cache), expected, exact=True)


def test_changing_any_one_weight_is_noticed(rng, cache):
    case = network(rng)
    before = cached_run(case, cache)
    for tensor in case.model.graph.initializer:
        array = numpy_helper.to_array(tensor).copy()
        if array.dtype == np.int64:
            continue
        array.flat[array.size // 2] += 1
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        after = cached_run(case, cache)
        assert_same(after, run(case), exact=True)
        assert not all(map(np.array_equal, before, after))
        before = after


def test_equal_weights_in_other_layouts_are_told_apart(rng, cache):
    matrix, filters = draw(rng, "float32", [64, 64]), draw(rng, "float32", [16, 16, 3, 3])
    g = Graph(opset=21)
    x, image = g.input(draw(rng, "float32", [2, 64])), g.input(draw(rng, "float32", [1, 16, 9, 9]))
    case = g.case(
        *(g.op("Gemm", x, matrix, transB=t, alpha=a) for t in (0, 1) for a in (1.0, 2.0, 3.0)),
        *(g.op("MatMul", x, g.op("Softmax", matrix, axis=axis)) for axis in (0, 1)),
        g.op("Conv", image, filters),
        g.op("Mul", g.op("Conv", image, filters), np.float32(2)),
        *(g.op("ConvTranspose", image, filters, strides=[n, n]) for n in (1, 2, 3)),
        g.op("ConvTranspose", image, filters, group=2),
    )
    for _ in range(2):
        assert_same(cached_run(case, cache), ort(case), atol=1e-4)


@pytest.fixture
def command(rng, tmp_path, onnx_run, cache):
    """Checks a model, which has external data, against ONNX Runtime's outputs."""
    case, data = network(rng), tmp_path / "case" / "test_data_set_0"
    data.mkdir(parents=True)
    for kind, values in (("input", case.feeds.values()), ("output", ort(case))):
        for number, value in enumerate(values):
            onnx.save_tensor(numpy_helper.from_array(value), data / f"{kind}_{number}.pb")
    saving = {"save_as_external_data": True, "location": "weights"}
    onnx.save(case.model, data.parent / "model.onnx", **saving)
    return [onnx_run, "test", data.parent, "--atol", "1e-5", "--cache", cache]


def finish(command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_racing_processes_leave_whole_files(command, cache):
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(8)]
    assert [racer.wait() for racer in racers] == [0] * 8
    written = identities(cache)
    assert written and all(name.endswith(".packed") for name in written)
    assert finish(command).returncode == 0 and identities(cache) == written


def test_changed_external_data_is_noticed(command, tmp_path):
    assert finish(command).returncode == 0
    weights = tmp_path / "case" / "weights"
    times = weights.stat()
    weights.write_bytes(bytes(times.st_size))
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert finish(command).returncode == 1


def test_each_instruction_set_has_files_of_its_own(command, cache):
    counts = [0]
    for target in onnxrun.simd_targets():
        assert finish(command, env={**os.environ, "ONNXRUN_SIMD": target}).returncode == 0
        counts.append(len(identities(cache)))
    assert counts == sorted(set(counts))


def test_a_cache_that_cannot_be_written_is_a_warning(command, cache):
    cache.parent.write_text("a file, not a folder")
    done = finish(command)
    assert done.returncode == 0 and f"cannot write to the cache {cache}" in done.stderr


def test_a_limit_on_files_leaves_no_partial_one(command, cache):
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    assert finish(command, preexec_fn=limit).returncode == 0
    small = identities(cache)
    assert finish(command).returncode == 0
    assert small and small.items() < identities(cache).items()


def test_the_option_goes_before_the_environment(command, cache, tmp_path):
    environment = {**os.environ, "ONNXRUN_CACHE": str(tmp_path / "other")}
    assert finish(command, env=environment).returncode == 0
    assert cache.exists() and not (tmp_path / "other").exists()
