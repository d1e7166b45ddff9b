"""Our drafter, behind the interface of the `NgramCorpus` of SGLang 1.0.

SGLang's worker never names a request together with its text. It puts the end of each prompt with no id. At each step it
then asks for drafts with ids and a short window of tokens, and puts the same windows. So each request is rebuilt here:
its first window finds its prompt, and each later one adds the tokens by which its length has grown.

Every rank of a tensor-parallel server drafts for itself, and all must agree. Nothing here depends on a clock, a thread
or the order of a set.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from decode_llm._native import DraftCache, Drafter, pack_drafts, token_lists
from decode_llm.sglang.masks import leaf_paths_from_mask

logger = logging.getLogger(__name__)

# SGLang's capacity counts trie nodes. At this rate its default gives 320 MB, which holds far more text than its trie.
BYTES_PER_NODE = 32
MIN_CACHE_BYTES = 16 * 2**10
MAX_CACHE_BYTES = 16 * 2**30
MAX_DRAFT_TOKENS = DraftCache.MAX_NODES + 1
# A server that only prefills puts prompts and never asks for a draft.
MAX_WAITING_PROMPTS = 4096
NO_EXTERNAL_CORPORA = "decode_llm's drafter has no external corpora"


@dataclass
class Request:
    drafter: Drafter
    window: list[int]
    total_len: int

    def new_tokens(self, window: list[int], total_len: int) -> list[int] | None:
        """What a later window adds, or None if it does not continue this request."""
        known = len(window) - (total_len - self.total_len)
        if not 0 <= known <= len(window) or not ends_with(self.window, window[:known]):
            return None
        return window[known:]


class NgramCorpus:
    """Drafts from each request's own text and from finished requests.

    `max_bfs_breadth` bounds a node's children, and `max_trie_depth` a draft's depth. Guesses are always taken likeliest
    first, so both match types mean the same.
    """

    def __init__(
        self,
        max_trie_depth: int = 18,
        min_bfs_breadth: int = 1,
        max_bfs_breadth: int = 8,
        draft_token_num: int = 8,
        match_type: str = "BFS",
        capacity: int = 1000000,
        external_sam_budget: int = 0,
        external_corpus_max_tokens: int = 10000000,
    ) -> None:
        for name, value, is_supported, expected in [
            ("max_trie_depth", max_trie_depth, max_trie_depth >= 2, "at least 2"),
            ("min_bfs_breadth", min_bfs_breadth, min_bfs_breadth == 1, "1, as it branches only where that pays"),
            ("max_bfs_breadth", max_bfs_breadth, max_bfs_breadth >= 1, "at least 1"),
            ("draft_token_num", draft_token_num, 1 <= draft_token_num <= MAX_DRAFT_TOKENS, f"1 to {MAX_DRAFT_TOKENS}"),
            ("match_type", match_type, match_type in ("BFS", "PROB"), "'BFS' or 'PROB'"),
            ("capacity", capacity, capacity >= 1, "at least 1"),
            ("external_sam_budget", external_sam_budget, external_sam_budget == 0, "0, as it has no external corpora"),
        ]:
            if not is_supported:
                raise ValueError(f"{name} is {value!r}; decode_llm's drafter needs {expected}")
        self.draft_token_num = draft_token_num
        self.external_corpus_max_tokens = external_corpus_max_tokens
        # A step adds one token more than its deepest guess, and the next window must hold them all.
        self._depth = max_trie_depth - 1
        self._branching = max_bfs_breadth
        self._max_bytes = min(max(capacity * BYTES_PER_NODE, MIN_CACHE_BYTES), MAX_CACHE_BYTES)
        self.reset()
        logger.info(
            "decode_llm drafts up to %d tokens, likeliest first, from %d MB of text and index",
            draft_token_num - 1,
            self._max_bytes // 10**6,
        )

    def reset(self) -> None:
        """Forgets all text."""
        self._cache = DraftCache(max_bytes=self._max_bytes)
        self._requests: dict[str, Request] = {}
        self._waiting_prompts: list[list[int]] = []
        self._last_windows: list[list[int]] | None = None

    def batch_put(self, batch_tokens: Sequence[Sequence[int]]) -> None:
        """Takes prompts, or the windows of the last `batch_get` again."""
        sequences = token_lists("batch_tokens", batch_tokens)
        is_repeat = sequences == self._last_windows
        self._last_windows = None
        if not is_repeat:
            self._waiting_prompts += [sequence for sequence in sequences if sequence]
            self._store_waiting_prompts(keep=MAX_WAITING_PROMPTS)

    def synchronize(self) -> None:
        """Returns at once, as nothing is inserted in the background."""

    def batch_get(
        self, req_ids: Sequence[str], batch_tokens: Sequence[Sequence[int]], total_lens: Sequence[int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each request, `draft_token_num` tokens and their square mask, both flat. Padding is token 0."""
        windows = token_lists("batch_tokens", batch_tokens)
        if not len(req_ids) == len(windows) == len(total_lens):
            lengths = f"{len(req_ids)}, {len(windows)} and {len(total_lens)}"
            raise ValueError(f"req_ids, batch_tokens and total_lens must be equally long, and are {lengths}")
        for window, total_len in zip(windows, total_lens, strict=True):
            if not 1 <= len(window) <= total_len:
                raise ValueError(f"batch_tokens has {len(window)} tokens for a request whose total_lens is {total_len}")

        drafters = [self._follow(*request) for request in zip(req_ids, windows, total_lens, strict=True)]
        # What no request has claimed ended with its first token.
        self._store_waiting_prompts(keep=0)
        self._last_windows = windows
        guesses = self.draft_token_num - 1
        drafts = [drafter.draft(guesses, depth=self._depth, branching=self._branching) for drafter in drafters]
        return pack_drafts(drafts, self.draft_token_num, as_chains=self._branching == 1)

    def erase_match_state(self, req_ids: Iterable[str]) -> None:
        """Ends requests, whose text others can then draw on."""
        for req_id in sorted(req_ids):
            request = self._requests.pop(req_id, None)
            if request is not None:
                request.drafter.finish()

    def leaf_paths_from_mask(self, tokens: Sequence[int], tree_mask: Sequence[Sequence[int]]) -> list[list[int]]:
        """The tokens from the root to each leaf of one draft."""
        return leaf_paths_from_mask(tokens, tree_mask)

    def load_external_corpus_named(self, corpus_id: str, chunks: Iterable[Sequence[int]]) -> int:
        raise NotImplementedError(f"cannot load the corpus {corpus_id!r}: {NO_EXTERNAL_CORPORA}")

    def remove_external_corpus(self, corpus_id: str) -> None:
        raise NotImplementedError(f"cannot remove the corpus {corpus_id!r}: {NO_EXTERNAL_CORPORA}")

    def list_external_corpora(self) -> dict[str, int]:
        return {}

    def _follow(self, req_id: str, window: list[int], total_len: int) -> Drafter:
        request = self._requests.get(req_id)
        new_tokens = None if request is None else request.new_tokens(window, total_len)
        if request is not None and new_tokens is not None:
            drafter = request.drafter
        else:
            self.erase_match_state([req_id])
            prompt, new_tokens = self._claim_prompt(window, total_len)
            drafter = self._cache.drafter(prompt)
        drafter.extend(new_tokens)
        self._requests[req_id] = Request(drafter, window, total_len)
        return drafter

    def _claim_prompt(self, window: list[int], total_len: int) -> tuple[list[int], list[int]]:
        """The oldest waiting prompt that leads up to a request's first window, and the tokens generated since."""
        for index, prompt in enumerate(self._waiting_prompts):
            # Prefill has made one token, unless the request was sent here with it.
            for generated in (1, 0):
                known = len(window) - generated
                if known > 0 and len(prompt) + generated <= total_len and ends_with(prompt, window[:known]):
                    return self._waiting_prompts.pop(index), window[known:]
        return window, []

    def _store_waiting_prompts(self, keep: int) -> None:
        while len(self._waiting_prompts) > keep:
            prompt = self._waiting_prompts.pop(0)
            self._cache.insert(prompt, prompt_len=len(prompt))


def ends_with(tokens: list[int], end: list[int]) -> bool:
    return len(end) <= len(tokens) and tokens[len(tokens) - len(end) :] == end
