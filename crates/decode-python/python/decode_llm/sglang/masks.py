"""Reads the attention mask of one draft."""

from collections.abc import Sequence

import numpy as np


def leaf_paths_from_mask(tokens: Sequence[int], tree_mask: Sequence[Sequence[int]]) -> list[list[int]]:
    """The tokens that each row of the mask sees, leaving out a row if a later one sees all of that too."""
    if len(tokens) == 0 and len(tree_mask) == 0:
        return []
    sees = np.asarray(tree_mask) == 1
    if sees.shape != (len(tokens), len(tokens)):
        raise ValueError(f"tree_mask has shape {sees.shape}; {len(tokens)} tokens need {len(tokens)} rows as long")
    leaves = [row for node, row in enumerate(sees) if not sees[node + 1 :, row].all(axis=1).any()]
    return [np.asarray(tokens)[row].tolist() for row in leaves]
