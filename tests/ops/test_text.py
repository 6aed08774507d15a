import re

import numpy as np
import pytest

from harness import check, check_error, draw, draw_broadcast, draw_shape, node, ort


def strings(*values):
    return np.array(values, object)


def test_string_concat(rng):
    for _ in range(30):
        shape = draw_shape(rng)
        a, b = (draw(rng, "string", draw_broadcast(rng, shape)) for _ in range(2))
        check(node("StringConcat", a, b), np.array(a + b, object))


@pytest.mark.parametrize("delimiter", [None, "", " ", "ab"])
@pytest.mark.parametrize("maxsplit", [None, 0, 2])
def test_string_split(rng, delimiter, maxsplit):
    texts = ["".join(rng.choice(list("ab \té"), rng.integers(12))) for _ in range(40)]
    limit = -1 if maxsplit is None else maxsplit
    pieces = [
        t.split(delimiter, limit) if delimiter else t.strip().split(None, limit) for t in texts
    ]
    counts = np.array([len(row) for row in pieces])
    padded = np.array([row + [""] * (counts.max() - len(row)) for row in pieces], object)
    x = strings(*texts).reshape(5, 8)
    case = node("StringSplit", x, outputs=2, delimiter=delimiter, maxsplit=maxsplit)
    check(case, [padded.reshape(5, 8, -1), counts.reshape(5, 8)])


@pytest.mark.parametrize("dtype", ["int32", "int64", "string"])
@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tfidf(rng, mode, dtype):
    for _ in range(10):
        grams = [np.unique(rng.integers(0, 4, [6, n]), axis=0) for n in (1, 2, 3)]
        count = sum(map(len, grams))
        pool = np.concatenate([gram.ravel() for gram in grams])
        x = rng.integers(0, 5, [[17], [3, 12]][rng.integers(2)])
        words = dtype == "string"
        shortest = int(rng.integers(1, 4))
        case = node(
            "TfIdfVectorizer",
            x.astype(str).astype(object) if words else x.astype(dtype),
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=int(rng.integers(shortest, 4)),
            max_skip_count=int(rng.integers(3)),
            ngram_counts=[0, grams[0].size, grams[0].size + grams[1].size],
            ngram_indexes=list(range(count)),
            weights=rng.random(count).tolist(),
            pool_strings=pool.astype(str).tolist() if words else None,
            pool_int64s=None if words else pool.tolist(),
        )
        check(case, oracles=[ort])


def unigrams(x, **changes):
    attributes = {"mode": "TFIDF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    attributes |= {"ngram_counts": [0], "ngram_indexes": [2, 0], "pool_int64s": [7, 8]}
    return node("TfIdfVectorizer", x, **attributes | changes)


def test_tfidf_weights_follow_the_pool():
    check(unigrams(np.array([7, 7, 8]), weights=[0.5, 3.0]), np.float32([3, 0, 1]))
    check(unigrams(np.zeros([2, 0], np.int64)), np.zeros([2, 3], np.float32))


def test_regex_full_match():
    x = strings("abc", "ab", "", "äbc", "abc\n", "xabc").reshape(2, 3)
    for pattern in ["", "a.c", r".bc", r"(?s)a.*", r"\w+|"]:
        want = np.vectorize(lambda s, p=pattern: bool(re.fullmatch(p, s, re.ASCII)))(x)
        check(node("RegexFullMatch", x, pattern=pattern), want)


def test_string_normalizer():
    x = strings("Monday", "ÉTÉ", "Привет", "straße", "", "été")
    stopwords = ["monday", "Été"]
    case = node("StringNormalizer", x, stopwords=stopwords, case_change_action="UPPER")
    check(case, strings("ПРИВЕТ", "STRAßE", ""))
    exact = {"is_case_sensitive": 1, "case_change_action": "LOWER", "locale": "xx_XX"}
    case = node("StringNormalizer", x[None], stopwords=stopwords, **exact)
    check(case, strings(*(word.lower() for word in x))[None])
    check(node("StringNormalizer", x[None, :2], stopwords=stopwords), strings([""]))


def test_bad_input():
    x = strings("a", "b")
    check_error(node("StringConcat", x, strings("a", "b", "c")), "broadcast")
    check_error(node("RegexFullMatch", x, pattern="("), "pattern")
    check_error(node("StringNormalizer", x[:, None]), r"\[1,C\]")
    check_error(node("StringNormalizer", x, case_change_action="TITLE"), "TITLE")
    check_error(unigrams(x), "string")
    check_error(unigrams(np.arange(2), ngram_counts=[3]), "ngram_counts")
    check_error(unigrams(np.arange(2), ngram_indexes=[0]), "fewer")
    check_error(unigrams(np.arange(2), ngram_indexes=[0, -1]), "-1")
