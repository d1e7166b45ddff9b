"""A draft model for llama-cpp-python: `Llama(path, draft_model=DraftModel(), logits_all=True)`."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decode_llm import _convert
from decode_llm._native import DraftCache, Drafter


class DraftModel:
    """Guesses a chain of up to `num_pred_tokens`, from the running request and from those in `cache`.

    llama.cpp pays for each guess, so the chain ends where the chance that it is still right falls below `min_score`.
    One instance serves one `Llama`; several may share a cache.
    """

    def __init__(self, num_pred_tokens: int = 10, *, min_score: float = 0.3, cache: DraftCache | None = None) -> None:
        if not 0 <= num_pred_tokens <= DraftCache.MAX_NODES:
            raise ValueError(f"num_pred_tokens is {num_pred_tokens}; it must be from 0 to {DraftCache.MAX_NODES}")
        if not 0 <= min_score <= 1:
            raise ValueError(f"min_score is {min_score}; it must be from 0 to 1")
        self.num_pred_tokens = num_pred_tokens
        self.min_score = min_score
        self.cache = DraftCache() if cache is None else cache
        self._drafter: Drafter | None = None
        self._context: NDArray[np.int64] = np.empty(0, np.int64)
        self._guesses = 0

    def __call__(self, input_ids: ArrayLike, /) -> NDArray[np.intc]:
        # A copy, since llama-cpp-python passes a view of a buffer that it goes on to overwrite.
        context = _convert.integers("input_ids", input_ids, 1).copy()
        if len(context) == 0:
            return np.empty(0, np.intc)
        if self._drafter is not None and self._is_next_step(context):
            self._drafter.extend(context[len(self._context) :])
        else:
            self.finish()
            self._drafter = self.cache.drafter(context)
        guesses = self._drafter.draft(self.num_pred_tokens, branching=1, min_score=self.min_score).tokens[1:]
        self._context, self._guesses = context, len(guesses)
        return guesses.astype(np.intc)

    def finish(self) -> None:
        """Stores the last request in the cache. The next request does that too, so call this only before saving."""
        drafter, self._drafter = self._drafter, None
        if drafter is not None:
            drafter.finish()

    def _is_next_step(self, context: NDArray[np.int64]) -> bool:
        """Nothing tells a draft model that a request has ended. A context that one step cannot reach is a new one."""
        known = len(self._context)
        return 0 <= len(context) - known <= self._guesses + 1 and np.array_equal(context[:known], self._context)
