import pickle

import numpy as np
import pytest
from decode_llm import Chain, ClosedSet, DraftCache

ROWS = np.random.default_rng(0).normal(size=(20, 12)).astype(np.float32)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def carry_on(chain, rows):
    tokens = []
    for row in rows:
        tokens.append(chain.sample(row))
        chain.commit(tokens[-1])
    return tokens


@pytest.mark.parametrize("options", [{}, {"seed": np.uint64(2**63)}, {"greedy": True}])
def test_a_chain_carries_on_in_mid_sequence(options):
    stages = [{"type": "repetition_penalty", "penalty": 9.0}, {"type": "logit_bias", "bias": [[3, -np.inf]]}]
    chain = Chain(stages, **options)
    chain.start([1, 2])
    carry_on(chain, ROWS[:4])
    assert carry_on(pickled(chain), ROWS[4:]) == carry_on(chain, ROWS[4:])


def test_a_cache_keeps_its_text_its_settings_and_its_scopes():
    cache = DraftCache(vocab_size=10)
    tenant = cache.scope("other").scope("tenant")
    cache.insert([1, 2, 3])
    tenant.insert([1, 5, 6])
    cache, tenant = pickled((cache, tenant))
    assert (cache.draft([1], 2).tokens.tolist(), tenant.draft([1], 2).tokens.tolist()) == ([1, 2, 3], [1, 5, 6])
    tenant.insert([7, 8])
    assert cache.scope("tenant").sequences == 2
    with pytest.raises(ValueError, match="token id 10"):
        tenant.insert([10])


def test_a_closed_set_keeps_its_indices_and_exclusions():
    items = [[4, 5], [2], [4, 5], [4]]
    restored = pickled(ClosedSet(items).without({0}).without([3]))
    assert list(restored) == items and restored.index([4, 5]) == 2
    with pytest.raises(ValueError, match=r"\[4\] is not in the set"):
        restored.index([4])
