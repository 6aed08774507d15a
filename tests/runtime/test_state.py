"""State that a Session carries between runs, and key-value caches that grow inside it."""

import numpy as np
import pytest
from onnx import helper

import onnxrun
from harness import Case, Graph, assert_same, draw, ort, parse, session


def stateful(case, state):
    options = onnxrun.SessionOptions()
    options.state = state
    return onnxrun.InferenceSession(case.model.SerializeToString(), options)


TOTAL = """<ir_version: 10, opset_import: ["": 21]>
    g (float[batch,2] x, float[batch,2] sum, int64[1] i) => (float[] y, float[batch,2] next) {
      next = Add(x, sum)
      y = Gather<axis = 1>(next, i)
    }"""


def test_state_starts_at_zero_and_can_be_set_and_reset():
    ours = stateful(parse(TOTAL), {"next": "sum"})
    feeds = {"x": np.ones([3, 2], "float32"), "i": np.int64([0])}

    def step(**more):
        y, kept = ours.run(None, feeds | more)
        assert kept is None and y.shape == (3, 1)
        return y[0, 0]

    assert [step(), step(), step(sum=10 * feeds["x"]), step()] == [1, 2, 11, 12]
    with pytest.raises(onnxrun.Error):
        step(i=np.int64([2]))
    assert step() == 13
    ours.reset_state()
    assert step() == 1


@pytest.mark.parametrize(
    ("state", "message"),
    [({"z": "sum"}, "no output"), ({"next": "z"}, "no input"), ({"next": "x", "y": "x"}, "twice")],
)
def test_bad_pairs(state, message):
    with pytest.raises(onnxrun.Error, match=message):
        stateful(parse(TOTAL), state)


def decoder(style, reads_cache=False, dtype="float32"):
    """One layer with 4 query heads on 2 key heads, and a Gather that can be made to fail."""
    g = Graph(opset=23)
    q, k, v = (g.input(np.zeros([2, 1, heads * 8], dtype)) for heads in (4, 2, 2))
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    declared = helper.make_tensor_type_proto(element, [2, 2, "past_length", 8])
    pasts = [g.input(np.zeros([2, 2, 0, 8], dtype), declared) for _ in range(2)]
    lengths, total, index = (g.input(x) for x in (np.int32([0, 0]), np.int32(0), np.int64(0)))
    if style == "Attention":
        options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
        y, *presents = g.op(style, q, k, v, None, *pasts, outputs=3, **options)
    elif style == "com.microsoft:MultiHeadAttention":
        q = g.op("Slice", q, *np.int64([[0], [16], [2]]))
        options = {"num_heads": 2, "unidirectional": 1}
        y, *presents = g.op(style, q, k, v, None, None, None, *pasts, outputs=3, **options)
    elif style == "spelled out":
        q, k, v = (g.op("Reshape", x, np.int64([0, 0, -1, 8])) for x in (q, k, v))
        q, k, v = (g.op("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, k, v))
        presents = [g.op("Concat", *pair, axis=-2) for pair in zip(pasts, (k, v), strict=True)]
        k, v = (
            g.op("Expand", g.op("Unsqueeze", x, np.int64([2])), np.int64([2, 1, 1]))
            for x in presents
        )
        k, v = (g.op("Reshape", x, np.int64([2, 4, -1, 8])) for x in (k, v))
        scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
        y = g.op("MatMul", g.op("Softmax", scores), v)
    else:
        options = {"num_heads": 4, "kv_num_heads": 2}
        y, *presents = g.op(style, q, k, v, *pasts, lengths, total, outputs=3, **options)
    for cache in {"past": pasts, "present": presents}.get(reads_cache, []):
        y = g.op("Add", y, g.op("ReduceSum", cache, keepdims=0))
    return g.case(g.op("Gather", y, index), *presents), dict(zip(presents, pasts, strict=True))


CONTRIB = ["com.microsoft:GroupQueryAttention", "com.microsoft:MultiHeadAttention"]
STYLES = ["Attention", "spelled out", *CONTRIB]


@pytest.mark.parametrize("reads_cache", [None, "past", "present"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("style", STYLES)
def test_a_held_cache_equals_one_passed_by_hand(rng, style, dtype, reads_cache):
    case, state = decoder(style, reads_cache, dtype)
    held, by_hand = stateful(case, state), session(case)
    names = [name for name in case.feeds if name not in state.values()]
    for given in (0, 0, 3):
        caches = {name: draw(rng, dtype, [2, 2, given, 8]) for name in state.values()}
        length = given
        held.reset_state()
        for step, tokens in enumerate([1 if given else 6] + [1] * 130):
            length += tokens
            values = [draw(rng, dtype, [2, tokens, heads * 8]) for heads in (4, 2, 2)]
            values += [np.int32([length - 1] * 2), np.array(length, "int32"), np.array(1)]
            feeds = dict(zip(names, values, strict=True))
            start = caches if given and step == 0 else {}
            # A failed run, also one that moves the cache to more room, leaves it as it was.
            with pytest.raises(onnxrun.Error):
                held.run(None, feeds | start | {names[-1]: np.array(2)})
            got = held.run(None, feeds | start)[0]
            want, *presents = by_hand.run(None, feeds | caches)
            assert_same(got, want, exact=True)
            # In float16, the sums of a cache that is read swamp the result.
            if step == 130 and (dtype == "float32" or not reads_cache):
                tolerance = 1e-3 if dtype == "float32" else 5e-3
                assert_same(got, ort(Case(case.model, feeds | caches))[0], atol=tolerance)
            caches = dict(zip(caches, presents, strict=True))


@pytest.mark.parametrize("reads_cache", [None, "past", "present"])
def test_one_buffer_may_be_the_past_and_the_present(rng, reads_cache):
    """As onnxruntime-genai binds them."""
    case, state = decoder("com.microsoft:GroupQueryAttention", reads_cache)
    bound = session(case)
    names = [name for name in case.feeds if name not in state.values()]
    buffers = {past: np.zeros([2, 2, 12, 8], "float32") for past in state.values()}
    binding = bound.io_binding()
    binding.bind_output(case.model.graph.output[0].name)
    for present, past in state.items():
        value = onnxrun.OrtValue.ortvalue_from_numpy(buffers[past])
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)

    for length in range(1, 10):
        values = [draw(rng, "float32", [2, 1, heads * 8]) for heads in (4, 2, 2)]
        values += [np.int32([length - 1] * 2), np.array(length, "int32"), np.array(1)]
        feeds = dict(zip(names, values, strict=True))
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        want, *presents = ort(Case(case.model, feeds | buffers))
        bound.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu()[0], want, atol=1e-4)
        for buffer, present in zip(buffers.values(), presents, strict=True):
            assert_same(buffer, present)

    # Unless something else reads the past, a step does not even touch the unused room.
    for buffer in buffers.values():
        buffer[:, :, -1] = 7
    bound.run_with_iobinding(binding)
    assert all(
        (buffer[:, :, -1] == 7).all() != (reads_cache == "past") for buffer in buffers.values()
    )


def test_a_held_cache_has_room_to_grow():
    case, state = decoder("spelled out")
    options = onnxrun.SessionOptions()
    options.state, options.enable_profiling = state, True
    ours = onnxrun.InferenceSession(case.model.SerializeToString(), options)
    feeds = {name: value for name, value in case.feeds.items() if name not in state.values()}
    for _ in range(10):
        ours.run(None, feeds)
    appends = [entry.shapes for entry in ours.profile() if entry.op == "onnxrun:AppendToCache"]
    assert len(appends) == 2
    assert all("-> float32[2,2,10,8] float32[2,2,65,8]" in shapes for shapes in appends)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("style", STYLES)
def test_a_token_takes_no_memory_for_a_copy_of_the_past(style, dtype):
    case, state = decoder(style, dtype=dtype)
    positions = 20_000
    # The two caches take 3 of these with their spare room, and 4 if they are copied. A past that
    # is given in float16 is widened once.
    limit = int(2 * 2 * positions * 8 * 4 * (3.6 if dtype == "float32" else 4.6))
    options = onnxrun.SessionOptions(state=state, max_memory=limit)
    options.intra_op_num_threads = 1
    ours = onnxrun.InferenceSession(case.model.SerializeToString(), options)
    names = [name for name in case.feeds if name not in state.values()]
    start = {name: np.ones([2, 2, positions, 8], dtype) for name in state.values()}
    for length in range(positions + 1, positions + 5):
        values = [np.ones([2, 1, heads * 8], dtype) for heads in (4, 2, 2)]
        values += [np.int32([length - 1] * 2), np.array(length, "int32"), np.array(1)]
        y = ours.run(None, dict(zip(names, values, strict=True)) | start)[0]
        start = {}
        assert_same(y, np.ones_like(y), atol=1e-2)


# As optimum merges a decoder for the first token with one for the others.
MERGED = """<ir_version: 10, opset_import: ["": 21]>
    g (float[batch,2,n,8] x, float[batch,2,m,8] sound, bool[1] cached, int64 i,
       float[batch,2,past,8] keys, float[batch,2,past,8] values, float[batch,2,heard,8] encoder)
    => (float[] y, float[] new_keys, float[] new_values, float[] new_encoder) {
      z, new_keys, new_values, new_encoder = If(cached) <
        then_branch = later () => (float[] z1, float[] k1, float[] v1, float[] e1) {
          minus = Neg(x)
          k1 = Concat<axis = 2>(keys, x)
          v1 = Concat<axis = 2>(values, minus)
          turned = Transpose<perm = [0,1,3,2]>(k1)
          scores = MatMul(x, turned)
          weights = Softmax(scores)
          attended = MatMul(weights, v1)
          total = ReduceSum<keepdims = 0>(encoder)
          z1 = Add(attended, total)
          e1 = Constant<value = float[0,2,1,8] {}>()
        },
        else_branch = first () => (float[] z2, float[] k2, float[] v2, float[] e2) {
          z2 = FIRST
          k2 = Abs(x)
          v2 = Neg(x)
          e2 = Tanh(sound)
        }>
      y = Gather(z, i)
    }"""


@pytest.mark.parametrize("first", ["Sin(x)", "CumSum(keys, i)"])
def test_a_merged_decoder_keeps_its_caches(rng, first):
    case = parse(MERGED.replace("FIRST", first))
    state = {f"new_{name}": name for name in ("keys", "values", "encoder")}
    options = onnxrun.SessionOptions(state=state)
    options.enable_profiling = True
    ours = onnxrun.InferenceSession(case.model.SerializeToString(), options)
    caches = {name: draw(rng, "float32", [2, 2, 3, 8]) for name in state.values()}
    given = dict(caches)
    # The caller gives the first caches. Later texts begin with no reset, in the other branch.
    for cached in [True] * 3 + ([False] + [True] * 4) * 2:
        feeds = {
            "x": draw(rng, "float32", [2, 2, 1 if cached else 5, 8]),
            "sound": draw(rng, "float32", [2, 2, 7, 8]),
            "cached": np.array([cached]),
            "i": np.array(1),
        }
        with pytest.raises(onnxrun.Error):
            ours.run(None, feeds | given | {"i": np.array(9)})
        want, *presents = ort(Case(case.model, feeds | caches))
        assert_same(ours.run(None, feeds | given)[0], want, atol=1e-3)
        given = {}
        caches |= {name: new for name, new in zip(caches, presents, strict=True) if new.size}

    appends = [entry.shapes for entry in ours.profile() if entry.op == "onnxrun:AppendToCache"]
    has_room = [int(shapes.split()[-2].split(",")[2]) > 9 for shapes in appends]
    assert sorted(has_room) == ["keys" not in first, True]
