from random_graphs.search import search


def test_random_graphs(rng):
    first = int(rng.integers(1 << 30))
    assert not list(filter(None, search(range(first, first + 150))))
