"""The draft model for llama-cpp-python, on its own. `with_llama_cpp` runs it inside that package."""

import numpy as np
from decode_llm import DraftCache
from decode_llm.llama_cpp import DraftModel

TEXT = list(range(10, 40))


def test_guesses_are_a_chain_of_c_ints_without_the_root():
    guesses = DraftModel(3)(np.array(TEXT + TEXT[:10], np.intc))
    assert (guesses.dtype, guesses.tolist()) == (np.intc, TEXT[10:13])
    assert DraftModel()([]).tolist() == DraftModel()(TEXT).tolist() == []


def test_a_new_request_in_the_same_buffer_stores_the_last():
    cache, buffer = DraftCache(), np.array(TEXT)
    model = DraftModel(3, min_score=0.0, cache=cache)
    for length in range(5, len(TEXT) + 1):
        model(buffer[:length])
    assert cache.sequences == 0
    buffer[:] = [*range(50, 70), *TEXT[:10]]
    assert model(buffer).tolist() == TEXT[10:13]
    assert (cache.sequences, cache.tokens) == (1, len(TEXT))
