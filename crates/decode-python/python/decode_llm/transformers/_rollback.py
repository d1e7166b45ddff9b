"""Takes rejected guesses out of a model's cache."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, cache_utils
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

_RECURRENT_LAYERS = (
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
)
# Not their subclasses: a compressed layer, for one, gives other tokens once it has been cropped.
_LAYERS: list[type] = [DynamicLayer, DynamicSlidingWindowLayer]
# Early releases of transformers 5 keep no past states.
if hasattr(DynamicCache, "get_recurrent_states_to_keep"):
    _LAYERS += [getattr(cache_utils, name) for name in _RECURRENT_LAYERS]


def filled_layers(cache: Any) -> list[Any]:
    """The cache's layers, but for placeholders of those that have no attention or share another's keys."""
    return [layer for layer in cache.layers if type(layer).__name__ != "DummyLayer"]


def can_roll_back(layer: Any) -> bool:
    return type(layer) in _LAYERS


def is_recurrent(layer: Any) -> bool:
    return hasattr(layer, "recurrent_states")


def state_bytes(cache: Any) -> int:
    """What the recurrent layers record for each guess."""
    layers = filter(is_recurrent, cache.layers)
    return sum(state.nbytes for layer in layers for state in layer.recurrent_states.values() if state is not None)


class Rollback:
    """A context for one call of the model with `size` nodes in each row.

    However it is left, the cache keeps only the nodes of `paths`, which has an equally long list for each row. While
    that is None, it keeps none, even if only some layers have run.
    """

    def __init__(self, cache: Any, size: int) -> None:
        self.paths: Sequence[Sequence[int]] | None = None
        self._size = size
        # A root alone is never taken back, so any cache will do for it.
        self._layers = filled_layers(cache) if size > 1 else []
        self._lengths = [(layer, layer.get_seq_length()) for layer in self._layers if isinstance(layer, DynamicLayer)]
        # A recording layer replaces its convolution's inputs, and counts its tokens in place.
        self._recurrent = [
            (layer, dict(layer.conv_states), layer.cumulative_length_linear.clone())
            for layer in filter(is_recurrent, self._layers)
        ]
        self._forgetful = [layer for layer in self._layers if not getattr(layer, "record_past", True)]

    def __enter__(self) -> "Rollback":  # noqa: PYI034 (Python 3.10 has no `Self`.)
        for layer in self._forgetful:
            layer.record_past = True
        for layer, _, _ in self._recurrent:
            # The root's state is never gone back to. But Mamba starts afresh for tokens whose states are not recorded.
            layer.activate_past_recording(recurrent_states_to_keep=self._size)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.paths is None:
                self._keep_nothing()
            else:
                self._keep(self.paths)
        finally:
            for layer in self._forgetful:
                layer.record_past = False

    def has_every_state(self) -> bool:
        """Whether the call recorded the state before each node. Some models ignore the request, such as Zamba."""
        return all(
            len(layer.recurrent_states_history[index]) == self._size
            for layer, _, _ in self._recurrent
            for index, state in layer.recurrent_states.items()
            if state is not None
        )

    def _keep(self, paths: Sequence[Sequence[int]]) -> None:
        kept = len(paths[0])
        if any(path[-1] != kept - 1 for path in paths):
            index = torch.tensor(paths)[:, None, :, None]
            for layer in self._layers:
                for states in (layer.keys, layer.values):
                    index, nodes = index.to(states.device), states[:, :, -self._size :]
                    nodes[:, :, :kept] = nodes.take_along_dim(index, dim=2)
        for layer in self._layers:
            # Even with nothing to remove, a layer that has recorded its past must shrink back.
            if kept < self._size or hasattr(layer, "record_past"):
                layer.crop(kept - self._size)

    def _keep_nothing(self) -> None:
        for layer, length in self._lengths:
            if added := layer.get_seq_length() - length:
                attention: Any = DynamicSlidingWindowLayer if layer.is_sliding else DynamicLayer
                attention.crop(layer, -added)
        for layer, conv_states, count in self._recurrent:
            layer.conv_states.update(conv_states)
            layer.cumulative_length_linear.copy_(count)
            for index, history in layer.recurrent_states_history.items():
                if history:
                    layer.recurrent_states[index].copy_(history[0])
                history.clear()
