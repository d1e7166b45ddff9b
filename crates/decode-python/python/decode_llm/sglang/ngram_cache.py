"""The `NgramCache` of SGLang 0.5.9."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decode_llm._native import SglangTrie
from decode_llm.sglang.masks import leaf_paths_from_mask

logger = logging.getLogger(__name__)


class NgramCache:
    """A trie of n-grams that a thread of its own fills, with SGLang's settings and drafts."""

    def __init__(
        self,
        branch_length: int = 18,
        min_match_window_size: int = 1,
        max_match_window_size: int = 10,
        min_bfs_breadth: int = 1,
        max_bfs_breadth: int = 8,
        draft_token_num: int = 8,
        match_type: str = "BFS",
        capacity: int = 1000000,
    ) -> None:
        self._trie = SglangTrie(
            branch_length,
            min_match_window_size,
            max_match_window_size,
            min_bfs_breadth,
            max_bfs_breadth,
            draft_token_num,
            match_type,
            capacity,
        )
        self.default_mask: NDArray[np.int64] = np.ones((1, 1), dtype=np.int64)
        self.draft_token_num = draft_token_num

    def batch_put(self, batch_tokens: Sequence[Sequence[int]]) -> None:
        """Queues sequences for insertion, and returns at once."""
        self._trie.batch_put(batch_tokens)

    def synchronize(self) -> None:
        """Returns when everything put so far is stored."""
        self._trie.synchronize()

    def reset(self) -> None:
        """Forgets everything put so far."""
        self._trie.reset()

    def batch_get(self, batch_tokens: Sequence[Sequence[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each context, `draft_token_num` tokens and their square mask, both flat. Padding is token 0."""
        return self._trie.batch_get(batch_tokens)

    def leaf_paths_from_mask(self, tokens: Sequence[int], tree_mask: Sequence[Sequence[int]]) -> list[list[int]]:
        """The tokens from the root to each leaf of one draft."""
        return leaf_paths_from_mask(tokens, tree_mask)

    def debug_result(self, decoding_ids: NDArray[Any], decoding_masks: NDArray[Any], tokenizer: Any = None) -> None:
        """Logs what `batch_get` returned and its paths, at level INFO, as text too if there is a tokenizer."""
        slots = self.draft_token_num
        decoding_ids, decoding_masks = decoding_ids.reshape(-1, slots), decoding_masks.reshape(-1, slots, slots)
        logger.info("\ndecoding_ids=%r\ndecoding_masks=%r", decoding_ids, decoding_masks)
        for index, (tokens, mask) in enumerate(zip(decoding_ids, decoding_masks, strict=True)):
            paths = leaf_paths_from_mask(tokens, mask)
            if tokenizer is None:
                logger.info("draft path %d: %s", index, paths)
                continue
            logger.info("result %d:", index)
            for path in paths:
                logger.info("draft path %d: %s -> %s", index, path, tokenizer.decode(path, ensure_ascii=False))
