import numpy as np
import pytest

from harness import (
    FLOATS,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    draw,
    draw_shape,
    node,
    onnx_type,
    ort,
    reference,
    run,
)


def parts(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def samples(x):
    return x.astype(float) @ np.array([1, 1j])[: x.shape[-1]] if x.shape[-1] == 2 else x[..., 0]


def test_every_kind_of_length(rng):
    for length in [*range(1, 70), 74, 121, 400, 961, 1009, 1024, 2 * 1009]:
        for width in [1, 2]:
            x = draw(rng, "float64", [2, length, width])
            assert_same(run(node("DFT", x)), [parts(np.fft.fft(samples(x)), "float64")])


@pytest.mark.parametrize("dtype", FLOATS)
def test_dft(rng, dtype):
    for _ in range(30):
        inverse, onesided = rng.integers(0, 2, 2).tolist()
        shape = draw_shape(rng, (1, 3))
        axis = int(rng.integers(len(shape)))
        shape[axis] += 2
        x = draw(rng, dtype, [*shape, 1 + inverse if onesided else rng.integers(1, 3)])
        length = np.array(rng.integers(1, 12)) if rng.random() < 0.5 else None
        fft = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][onesided]
        z = fft(samples(x.astype(float)), length and int(length), axis)
        want = z[..., None].astype(dtype) if inverse and onesided else parts(z, dtype)
        kind = {"inverse": inverse, "onesided": onesided}
        check(node("DFT", x, length, np.array(axis - x.ndim), **kind), want)
        check(node("DFT", x, length, opset=17, axis=axis, **kind), want)


def test_stft(rng):
    for _ in range(30):
        length, step, width = rng.integers(1, 20), rng.integers(1, 9), rng.integers(1, 3)
        onesided = int(width == 1 and rng.random() < 0.5)
        x = draw(rng, "float32", [2, length + rng.integers(30), width])
        window = draw(rng, "float32", [length]) if rng.random() < 0.6 else None
        given = np.array(length) if window is None or rng.random() < 0.5 else None
        frames = np.lib.stride_tricks.sliding_window_view(samples(x), length, 1)[:, ::step]
        z = np.fft.fft(frames * (1 if window is None else window.astype(float)))
        want = parts(z[..., : length // 2 + 1] if onesided else z, "float32")
        check(node("STFT", x, np.array(step), window, given, onesided=onesided), want)


def test_changing_lengths_and_threads(rng):
    case = node("DFT", draw(rng, "float32", [300, 256, 1]))
    others = [[3, 256, 2], [3, 37, 1], [0, 8, 1]]
    check_changing_shapes(case, *(case.with_feeds(draw(rng, "float32", s)) for s in others))
    assert_same(run(case, threads=2), run(case), exact=True)


@pytest.mark.parametrize("size", [1, 2, 7, 16])
def test_windows(size):
    for op, numpy in [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)]:
        for periodic in [0, 1]:
            case = node(f"{op}Window", np.int32(size), periodic=periodic, output_datatype=11)
            check(case, numpy(size + periodic)[:size], atol=1e-7)
    check(node("HammingWindow", np.int64(size), opset=17), oracles=[ort])
    check(node("HammingWindow", np.int64(size), alpha=0.7, beta=0.2), oracles=[reference])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mel_weight_matrix(dtype):
    for sizes, edges in [((8, 16, 8192), (0, 4096)), ((80, 400, 16000), (20, 7600))]:
        inputs = [*np.int64(sizes), *np.float32(edges)]
        check(node("MelWeightMatrix", *inputs, output_datatype=onnx_type(dtype)))


def test_bad_input(rng):
    x = draw(rng, "float32", [1, 8, 2])
    check_error(node("DFT", x.reshape(1, 4, 4)), "last axis")
    check_error(node("DFT", x, None, np.array(-1)), "last axis")
    check_error(node("DFT", x, np.array(0)), "length 0")
    check_error(node("DFT", x, onesided=1), "takes real")
    check_error(node("STFT", x, np.array(0)), "frame_step")
    check_error(node("STFT", x, np.array(1), None, np.array(9)), "do not fit")
    check_error(node("STFT", x, np.array(1), x[0, 0], np.array(4)), "window")
    check_error(node("HannWindow", np.array(-1)), "size -1")
    check_error(node("MelWeightMatrix", *np.int64([4, 16, 100]), *np.float32([0, 90])), "no range")
