"""Sounds in and out of onnx-run, and streaming them."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from scipy.io import wavfile

GUID_END = bytes.fromhex("00001000800000aa00389b71")
RAMP = np.arange(10) / 16


@pytest.fixture
def ramp(cli):
    wavfile.write("ramp.wav", 8000, (RAMP * 32768).astype(np.int16))
    return "ramp.wav"


@pytest.fixture
def running_sum(cli):
    return cli.model("""
        g (float[1,n] x, float[1,1] sum) => (float[1,1] y, float[1,1] next) {
          part = ReduceSum(x) next = Add(sum, part) y = Identity(next) }""")


def wav_file(kind, channels, size, data, extensible=False, before=b"", claimed=None):
    code = 0xFFFE if extensible else kind
    block = channels * size
    encoding = struct.pack("<HHIIHH", code, channels, 8000, 8000 * block, block, 8 * size)
    encoding += struct.pack("<HHII", 22, 8 * size, 0, kind) + GUID_END if extensible else b""
    body = b"WAVE" + before + b"fmt " + struct.pack("<I", len(encoding)) + encoding
    body += b"data" + struct.pack("<I", len(data) if claimed is None else claimed) + data
    Path("a.WAV").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return "a.WAV"


def fed(cli, file, *arguments, shape=("n",), dtype=np.float32):
    return np.array(cli.data(cli.identity(dtype, shape), "-i", file, *arguments)[0])


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("kind", "size"), [(1, 1), (1, 2), (1, 3), (1, 4), (3, 4), (3, 8)])
def test_encodings(cli, rng, kind, size, channels, extensible):
    data = rng.bytes(20 * channels * size) if kind == 1 else b""
    data = data or rng.uniform(-1, 1, 20 * channels).astype(f"<f{size}").tobytes()
    file = wav_file(kind, channels, size, data, extensible, before=b"JUNK\3\0\0\0odd\0")
    samples = wavfile.read(file)[1]
    if kind == 1:
        samples = samples / 128 - 1 if size == 1 else samples / -float(np.iinfo(samples.dtype).min)
    np.testing.assert_allclose(fed(cli, file), samples.reshape(20, -1).mean(1), atol=1e-7)


def test_the_greatest_sample_stays_below_one(cli):
    assert fed(cli, wav_file(1, 1, 4, b"\xff\xff\xff\x7f\0\0\0\x80")).tolist() == [0.99999994, -1]


def test_sizes_that_the_file_does_not_keep(cli):
    for claimed in [0, 0x7FFFF000, 0xFFFFFFFF]:
        assert fed(cli, wav_file(1, 1, 1, b"\0\xc0", claimed=claimed)).tolist() == [-1, 0.5]
    assert fed(cli, wav_file(1, 1, 1, b"\0\xc0LIST\0\0\0\0", claimed=2)).tolist() == [-1, 0.5]
    model = cli.identity(np.float32, ["n"])
    assert "cut short" in cli(model, "-i", wav_file(1, 1, 1, b"\0", claimed=9)).stderr
    too_long = wav_file(1, 1, 1, b"\0", claimed=2**28 + 1)
    assert "the limit is 268,435,456" in cli.error(model, "-i", too_long)
    assert "compressed" in cli.error(model, "-i", wav_file(7, 1, 1, b"\0"))
    assert "no samples" in cli.error(model, "-i", wav_file(1, 1, 2, b""))


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        (None, (10,)),
        (["batch", "n"], (1, 10)),
        ([1, 1, "n"], (1, 1, 10)),
        (["batch", 10, 1], (1, 10, 1)),
        ([1, 12], (1, 12)),
    ],
)
def test_the_inputs_rank(cli, ramp, declared, shape):
    want = np.append(RAMP, [0, 0])[: max(shape)].reshape(shape)
    np.testing.assert_array_equal(fed(cli, ramp, shape=declared), want, strict=True)


def test_int16_and_inputs_that_take_no_sound(cli, ramp):
    np.testing.assert_array_equal(fed(cli, ramp, dtype=np.int16), RAMP * 32768)
    for shape in [[1, 80, 3000], [1, 80, "n"]]:
        assert "features" in cli.error(cli.identity(np.float32, shape), "-i", ramp)
    assert "--state" in cli.error(cli.identity(np.float32, [1, 4]), "-i", ramp)


@pytest.mark.parametrize(("source", "target"), [(44100, 16000), (8000, 22050)])
def test_resampling_keeps_a_tone_and_drops_what_would_alias(cli, source, target):
    def tone(hertz, rate):
        return 0.4 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)

    too_high = tone(8400, source) if source > target else 0
    wavfile.write("tone.wav", source, tone(3000, source) + too_high)
    got = fed(cli, "tone.wav", "--rate", target)
    np.testing.assert_allclose(got[100:-100], tone(3000, target)[100:-100], atol=2e-4)


def test_where_the_rate_comes_from(cli, ramp):
    plain = cli.identity(np.float32, ["n"])
    assert "unless that is 8000 Hz, give it with --rate" in cli(plain, "-i", ramp).stderr
    model = cli.parse("g (float[n] x, int64 sr) => (float[n] x, int64 sr) {}")

    def length_and_rate(*arguments):
        samples, rate = cli.data(cli.save(model), "-i", ramp, *arguments)
        return len(samples), rate

    assert length_and_rate() == (10, 8000)
    assert length_and_rate("-i", "sr=16000") == length_and_rate("--rate", 16000) == (20, 16000)
    helper.set_model_props(model, {"sample_rate": "4000"})
    assert length_and_rate() == (5, 4000)


def test_streaming_carries_the_state(cli, ramp, running_sum):
    stream = [running_sum, "-i", ramp, "--state", "next=sum", "--frame", 4]
    assert cli(*stream).stdout.split() == "seconds y 0.000 0.375 0.001 1.75 0.001 2.8125".split()
    assert cli.data(*stream, "-i", "sum=[[1]]") == [[[[1.375]], [[2.75]], [[3.8125]]]]
    assert cli.data(*stream, "--output", "part") == [[[[0.375]], [[1.375]], [[1.0625]]]]
    assert "--frame" in cli.error(*stream[:-2])
    misspelt = cli.error(running_sum, "-i", ramp, "--state", "nexd=sum")
    assert 'no output "nexd"; did you mean "next"?' in misspelt


def test_frames_with_context(cli, ramp):
    want = np.lib.stride_tricks.sliding_window_view(np.pad(RAMP, 2), 6)[::4]
    np.testing.assert_array_equal(fed(cli, ramp, "--frame", 4, "--context", 2), want)
    np.testing.assert_array_equal(fed(cli, ramp, "--frame", 4, shape=[6]), want)


def saved_sound():
    with wave.open("out.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return file.getframerate(), samples.reshape(-1, file.getnchannels()).T.tolist()


def test_a_streamed_sound_is_saved_whole(cli, ramp):
    cli(cli.identity(np.float32, [1, 5]), "-i", ramp, "--frame", 5, "--save", "out.wav")
    assert saved_sound() == (8000, [list(RAMP * 32768)])


def test_saved_sound(cli):
    model = cli.identity(np.float32)
    saving = ["--save", "out.wav", "--rate", 22050]
    assert "1 value outside" in cli(model, "-i", "[[[-1, 0.5, 1, 7]]]", *saving).stderr
    assert saved_sound() == (22050, [[-32768, 16384, 32767, 32767]])
    for stereo in ["[[0, 0.25, 0.5], [-1, -1, 0]]", "[[0, -1], [0.25, -1], [0.5, 0]]"]:
        cli(model, "-i", stereo, *saving)
        assert saved_sound() == (22050, [[0, 8192, 16384], [-32768, -32768, 0]])
    assert "--rate" in cli.error(model, "-i", "[0]", "--save", "out.wav", status=2)
    assert "channels" in cli.error(model, "--shape", "3x4", *saving)
