import copy

import numpy as np
import pytest
from decode_llm import Chain

STAGES = [{"type": "top_k", "k": 20}, {"type": "temp", "t": 0.8}]
ROW = np.random.default_rng(0).normal(size=100).astype(np.float16).astype(np.float32)


def draws(chain, row=ROW, mask=None):
    return [chain.sample(row, mask) for _ in range(40)]


def test_distributions_are_those_of_llama_cpp_and_transformers(vectors, repository):
    rows = np.load(repository / "crates/token-data/tests/data/logits.npy")
    for case in vectors("crates/token-data/tests/data/samplers.json"):
        # The first kind needs llama.cpp's own draws. An id outside the row is refused here.
        if "steps" in case or case["name"] == "logit_bias_unknown_id":
            continue
        logits, expect = case["logits"], case["expect"]
        row = rows[logits["row"]] if isinstance(logits, dict) else np.array([float(x) for x in logits], np.float32)
        chain = Chain(case["chain"], seed=1)
        chain.start(case["history"])
        tokens, chances = chain.distribution(row)
        listed = dict(zip(tokens.tolist(), chances.tolist(), strict=True))
        assert (np.diff(chances) <= 0).all(), case["name"]
        for token, chance in expect["top"]:
            error = abs(listed.get(token, 0) - chance)
            assert error <= 1e-6 + expect.get("tolerance", 1e-4) * chance, case["name"]


def test_a_seed_fixes_the_draws():
    chain = Chain(STAGES, seed=7)
    first = draws(chain)
    assert first == draws(Chain(STAGES, seed=7)) != draws(Chain(STAGES, seed=8))
    assert draws(copy.copy(chain)) == draws(chain) != first
    chain.reset()
    assert draws(chain) == first


def test_only_commit_changes_the_history():
    chain, row = Chain([{"type": "no_repeat_ngram", "n": 1}], greedy=True), [1.0, 3.0, 2.0]
    assert [chain.sample(row), chain.sample(row)] == [1, 1]
    chain.commit(1)
    assert chain.sample(row) == 2
    chain.start([2])
    assert chain.sample(row) == 1


@pytest.mark.parametrize(
    "row",
    [
        ROW.astype(np.float16),
        ROW.astype(np.float64),
        ROW.astype(">f4"),
        ROW.tolist(),
        np.repeat(ROW, 2)[::2],
        ROW[::-1].copy()[::-1],
        np.frombuffer(b"\0" + ROW.tobytes(), np.float32, offset=1),
    ],
    ids=["float16", "exact float64", "big-endian", "list", "strided", "reversed", "unaligned and read-only"],
)
def test_a_row_is_converted_where_that_is_exact(row):
    assert draws(Chain(STAGES, seed=1), row) == draws(Chain(STAGES, seed=1))


def test_a_mask_is_booleans_or_bits():
    allowed = np.arange(100) % 7 == 3
    words = np.zeros(4, np.uint32)
    for token in np.flatnonzero(allowed):
        words[token // 32] |= np.uint32(1 << int(token % 32))
    expected = draws(Chain(STAGES, seed=1), np.where(allowed, ROW, np.float32("-inf")))
    for mask in [allowed, words, words.view(np.int32)]:
        assert draws(Chain(STAGES, seed=1), ROW, mask) == expected


def test_a_bias_may_be_minus_infinity_and_hold_numpy_numbers():
    ban = {"type": "logit_bias", "bias": [(np.int64(1), -np.inf)]}
    assert Chain([ban], greedy=True).sample([1.0, 3.0, 2.0]) == 2
