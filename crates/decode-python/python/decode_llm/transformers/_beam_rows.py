"""Keeps one row of the model's state for each live beam."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import EncoderDecoderCache, StaticCache

from ._runner import Runner

# Inputs that are known to have one row for each sequence. Images, for one, do not.
_ROW_INPUTS = (
    "attention_mask",
    "decoder_attention_mask",
    "position_ids",
    "token_type_ids",
    "inputs_embeds",
    "encoder_outputs",
)


class BeamRows:
    """The live beams of a batch, ordered by prompt. `generate` hands over each prompt once for each beam."""

    def __init__(self, runner: Runner, input_ids: Tensor, copies: int) -> None:
        if isinstance(getattr(runner.cache, "self_attention_cache", runner.cache), StaticCache):
            raise ValueError(  # noqa: TRY004 (The caller chose an option, not a type.)
                "beam_search does not support a static cache, as the number of beams varies; "
                "unset `cache_implementation`"
            )
        self.ids = input_ids
        self._runner = runner
        self._copies = copies
        self._prompt_of_row = [row // copies for row in range(len(input_ids))]

    def origins(self) -> list[int]:
        """For each row, a row of `generate`'s batch that has its prompt."""
        return [prompt * self._copies for prompt in self._prompt_of_row]

    def prefill(self) -> Tensor:
        """Evaluates the prompts, and leaves one row for each."""
        originals = range(0, len(self.ids), self._copies)
        if self._can_drop_copies():
            self._select(self.ids.new_tensor(originals), self._prompts_of(originals))
            return self._runner.prefill(self.ids)
        logits = self._runner.prefill(self.ids)
        self._select_with_cache(originals)
        return logits[:: self._copies]

    def extend(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        """Makes the rows `parents` followed by `tokens`, and returns the logits after each."""
        self._select_with_cache(parents)
        self.ids = torch.cat([self.ids, self.ids.new_tensor(tokens)[:, None]], dim=-1)
        outputs = self._runner.forward(self._runner.next_inputs(self.ids))
        self._runner.advance(outputs, 1)
        logits: Tensor = outputs.logits[:, -1]
        return logits

    def _can_drop_copies(self) -> bool:
        runner = self._runner
        others = (value for name, value in runner.kwargs.items() if name not in (*_ROW_INPUTS, runner.cache_name))
        is_callers_cache = getattr(runner.cache, "_is_user_defined", False)
        return not is_callers_cache and not any(
            isinstance(value, Tensor | dict | list) and len(value) for value in others
        )

    def _select_with_cache(self, rows: Sequence[int]) -> None:
        runner, index = self._runner, self.ids.new_tensor(rows)
        cache, prompts = runner.cache, self._prompts_of(rows)
        keeps_prompts = prompts == self._prompt_of_row
        self._select(index, prompts)
        if runner.cache_name is None:
            return
        if hasattr(runner.model, "_reorder_cache"):
            runner.kwargs[runner.cache_name] = runner.model._reorder_cache(cache, index)
        elif keeps_prompts and isinstance(cache, EncoderDecoderCache):
            # The encoder's keys are the same for all beams of a prompt.
            cache.self_attention_cache.reorder_cache(index)
        elif hasattr(cache, "reorder_cache"):
            cache.reorder_cache(index)
        else:
            raise ValueError(f"the cache of {type(runner.model).__name__} cannot be reordered; set `use_cache=False`")

    def _select(self, index: Tensor, prompts: list[int]) -> None:
        """Selects rows of everything but the cache. They belong to `prompts`."""
        count, self.ids = len(self.ids), self.ids.index_select(0, index)
        if prompts != self._prompt_of_row:
            self._prompt_of_row = prompts
            self._runner.kwargs = {
                name: _rows_of(name, value, index, count) for name, value in self._runner.kwargs.items()
            }

    def _prompts_of(self, rows: Sequence[int]) -> list[int]:
        return [self._prompt_of_row[row] for row in rows]


def _rows_of(name: str, value: Any, index: Tensor, count: int) -> Any:
    """Rows `index` of an input, if it has `count` rows."""
    if name == "encoder_outputs":
        selected = copy.copy(value)
        for key in value:
            selected[key] = _rows_of(key, value[key], index, count)
        return selected
    if not isinstance(value, Tensor) or value.ndim == 0:
        return value
    # Positions in an image have their axes first.
    axis = 1 if name == "position_ids" and value.ndim == 3 else 0
    return value.index_select(axis, index.to(value.device)) if value.shape[axis] == count else value
