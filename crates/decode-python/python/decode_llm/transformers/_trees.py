"""Turns drafts into the inputs of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import Draft
from ._rollback import filled_layers
from ._runner import Runner
from ._support import TOKEN_TYPES, Mode, layer_types


def with_guesses(
    runner: Runner, inputs: dict[str, Any], drafts: Sequence[Draft], mode: Mode, usable_ids: int
) -> dict[str, Any]:
    """Turns the `inputs` for each row's last token into those for its whole draft.

    A short draft is filled up with nodes that no other node sees. Token 0 stands in for a guess from `usable_ids` on.
    """
    rows, size = len(drafts), max(map(len, drafts))
    nodes: NDArray[np.int64] = np.zeros((2, rows, size), np.int64)
    for row, draft in enumerate(drafts):
        nodes[:, row, : len(draft)] = draft.tokens, draft.depths
    nodes[0, :, 1:][nodes[0, :, 1:] >= usable_ids] = 0
    tokens, depths = torch.from_numpy(nodes).to(inputs["input_ids"].device)

    inputs = inputs | {"input_ids": tokens}
    if "logits_to_keep" in inputs:
        inputs["logits_to_keep"] = size
    for name in TOKEN_TYPES:
        if inputs.get(name) is not None:
            inputs[name] = inputs[name].repeat(1, size)

    padding = inputs.get("attention_mask")
    if mode == "tree":
        inputs["attention_mask"] = _tree_masks(runner, padding, drafts, depths)
    else:
        # Flash attention would read a position that falls back to the root's as the start of another sequence.
        depths = torch.arange(size, device=depths.device).expand(rows, size)
        if padding is not None:
            inputs["attention_mask"] = torch.cat([padding, padding.new_ones(rows, size - 1)], dim=-1)
    if inputs.get("position_ids") is not None:
        inputs["position_ids"] = inputs["position_ids"] + depths
    return inputs


def _tree_masks(
    runner: Runner, padding: Tensor | None, drafts: Sequence[Draft], depths: Tensor
) -> Tensor | dict[str, Tensor]:
    """The additive `[rows, 1, nodes, keys]` mask, or one for each kind of layer if the model has two."""
    (rows, size), device, past = depths.shape, depths.device, runner.cache.get_seq_length()
    ancestors = np.tile(np.eye(size, dtype=np.bool_), (rows, 1, 1))
    for row, draft in enumerate(drafts):
        ancestors[row, : len(draft), : len(draft)] = draft.mask()
    context = torch.ones(rows, past, dtype=torch.bool, device=device) if padding is None else padding[:, :past] != 0
    visible = torch.cat([context[:, None].expand(rows, size, past), torch.from_numpy(ancestors).to(device)], dim=-1)

    masks = {}
    for kind in layer_types(runner.model.config.get_text_config(decoder=True)):
        seen = _within_window(runner.cache, visible, depths) if kind == "sliding_attention" else visible
        mask = torch.zeros(seen.shape, dtype=runner.model.dtype, device=device)
        masks[kind] = mask.masked_fill_(~seen, torch.finfo(mask.dtype).min)[:, None]
    return masks if len(masks) > 1 else masks.popitem()[1]


def _within_window(cache: Any, visible: Tensor, depths: Tensor) -> Tensor:
    """Narrows `visible` to each node's window, and to the keys that a sliding layer still holds."""
    layer = next(layer for layer in filled_layers(cache) if layer.is_sliding)
    rows, size = depths.shape
    held = layer.get_mask_sizes(size)[0] - size
    # Places count from the root.
    places = torch.cat([torch.arange(-held, 0, device=depths.device).expand(rows, held), depths], dim=-1)
    return visible[..., -(held + size) :] & (places[:, None, :] > depths[:, :, None] - layer.sliding_window)
