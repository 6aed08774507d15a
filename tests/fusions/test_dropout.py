"""A Dropout that cannot drop anything is removed."""

import numpy as np

from harness import Graph, check, draw, operators_run


def test_idle_dropout_is_removed(rng):
    g = Graph()
    case = g.case(g.op("Neg", g.op("Dropout", g.input(draw(rng, "float32", [3, 4])))))
    check(case)
    assert operators_run(case) == ["Neg"]


def test_dropout_stays_where_an_input_may_start_training(rng):
    g = Graph()
    x, training = g.input(draw(rng, "float32", [3, 4])), g.input(np.array(False))
    case = g.case(g.op("Neg", g.op("Dropout", x, np.float32(0.5), training)))
    check(case)
    assert operators_run(case) == ["Dropout", "Neg"]
