"""Sequences and optionals."""

import numpy as np
import pytest
from onnx import helper

from harness import Graph, check, check_error, draw, draw_shape, node, type_of

ITEMS = [np.full(size, size, np.float32) for size in (1, 2, 3)]
NEW = np.float32([9])


@pytest.mark.parametrize("position", range(-3, 3))
def test_positions(position):
    at = np.array(position)
    check(node("SequenceAt", ITEMS, at), ITEMS[position])
    check(node("SequenceInsert", ITEMS, NEW, at), [[*ITEMS[:position], NEW, *ITEMS[position:]]])
    check(node("SequenceErase", ITEMS, at), [[x for x in ITEMS if x is not ITEMS[position]]])


def test_the_default_position_is_the_end():
    check(node("SequenceInsert", ITEMS, NEW), [[*ITEMS, NEW]])
    check(node("SequenceErase", ITEMS), [ITEMS[:-1]])


def test_editing_leaves_other_readers_their_sequence():
    g = Graph()
    x = g.op("Neg", g.input(NEW))
    one = g.op("SequenceInsert", g.op("SequenceEmpty"), x)
    two = g.op("SequenceInsert", one, g.op("Abs", x))
    none = g.op("SequenceErase", one)
    built = g.op("SequenceConstruct", x, x)
    want = [[-NEW, NEW], [], np.array(1), [-NEW, -NEW]]
    check(g.case(two, none, g.op("SequenceLength", one), built), want)


@pytest.mark.parametrize("dtype", ["float32", "int8", "string"])
def test_split_and_join(rng, dtype):
    for _ in range(10):
        x = draw(rng, dtype, draw_shape(rng, (2, 3), 1))
        axis = int(rng.integers(-x.ndim, x.ndim))
        slices = list(np.moveaxis(x, axis, 0))
        check(node("SplitToSequence", x, axis=axis, keepdims=0), [slices])
        check(node("ConcatFromSequence", slices, axis=axis, new_axis=1), x)
        pairs = np.split(x, range(2, x.shape[axis], 2), axis)
        lengths = np.array([pair.shape[axis] for pair in pairs])
        check(node("SplitToSequence", x, np.array(2), axis=axis, keepdims=0), [pairs])
        check(node("SplitToSequence", x, lengths, axis=axis), [pairs])
        check(node("ConcatFromSequence", pairs, axis=axis), x)


def optional_input(g, value, like):
    return g.input(value, helper.make_optional_type_proto(type_of(like)))


@pytest.mark.parametrize("value", [NEW, ITEMS])
def test_optionals(value):
    g = Graph()
    full = g.op("Optional", g.input(value))
    empty = g.op("Optional", type=type_of(value))
    tests = [g.op("OptionalHasElement", x) for x in (full, empty, optional_input(g, None, value))]
    want = [value, np.array(True), np.array(False), np.array(False)]
    check(g.case(g.op("OptionalGetElement", full), *tests), want)


def test_bad_input():
    check_error(node("SequenceAt", ITEMS, np.array(3)), "position 3 is outside")
    check_error(node("SequenceInsert", ITEMS, NEW, np.array(-4)), "position -4 is outside")
    check_error(node("SequenceInsert", ITEMS, np.array([1])), "int64")
    check_error(node("ConcatFromSequence", ITEMS, axis=0, new_axis=1), "cannot join")
    check_error(node("SplitToSequence", NEW, np.array(0)), "positive")
    g = Graph()
    check_error(g.case(g.op("SequenceErase", g.op("SequenceEmpty"))), "outside a sequence of 0")
    g = Graph()
    check_error(g.case(g.op("OptionalGetElement", optional_input(g, None, NEW))), "empty")
