import numpy as np
import pytest

from harness import allowed_types, check, check_error, draw, node


def test_random_equations(rng):
    for _ in range(150):
        sizes = dict(zip("abcAB", rng.choice([0, 1, 2, 2, 3, 3, 4, 5], 5), strict=True))
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(5))) for _ in range(rng.integers(1, 4))
        ]
        operands = [draw(rng, "float32", [sizes[label] for label in term]) for term in terms]
        equation = ",".join(terms)
        if rng.random() < 0.7:
            used = sorted(set("".join(terms)))
            equation += " -> " + "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
        expected = np.einsum(equation, *(x.astype(float) for x in operands))
        check(
            node("Einsum", *operands, equation=equation), np.asarray(expected, "float32"), atol=1e-4
        )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [[2, 1, 3, 4], [5, 4, 2]]),
        ("i...j,j...->...i", [[2, 3, 4], [4, 1]]),
        ("...ii->...i", [[2, 3, 3]]),
        ("ij,jk", [[2, 1], [3, 4]]),
        ("...", [[]]),
    ],
)
def test_ellipses_and_axes_of_one_broadcast(rng, equation, shapes):
    operands = [draw(rng, "float32", shape) for shape in shapes]
    check(node("Einsum", *operands, equation=equation), np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize("dtype", allowed_types("Einsum"))
def test_every_type_and_integers_wrap(rng, dtype):
    a, b = draw(rng, dtype, [3, 4, 2]), draw(rng, dtype, [5, 4])
    wide = float if "float" in dtype else a.dtype
    expected = np.einsum("ijl,kj->ki", a.astype(wide), b.astype(wide)).astype(a.dtype)
    check(node("Einsum", a, b, equation="ijl,kj->ki"), expected)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "1 terms for 2 inputs"),
        ("ijk,ij", "does not fit"),
        ("ij,ji", "must have the size"),
        ("ii,jk", "diagonal"),
        ("ij,ij->k", "in no input"),
        ("ij,ij->ii", "repeats"),
        ("i1,ij", "only letters"),
        ("...i...,ij", "only letters"),
        ("ij,ij->é", "only letters"),
    ],
)
def test_bad_equations(equation, message):
    x = np.ones([2, 3], "float32")
    check_error(node("Einsum", x, x, equation=equation), message)
