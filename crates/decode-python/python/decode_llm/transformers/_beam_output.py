"""Lays out the results of beam searches as `generate` does."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.generation.utils import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput

from .. import BeamResult


@dataclass
class DecoderOnlyItemsOutput(GenerateBeamDecoderOnlyOutput):  # type: ignore[misc]
    """`item_indices` says which item of `allowed` each sequence is, or has -1."""

    item_indices: Tensor | None = None


@dataclass
class EncoderDecoderItemsOutput(GenerateBeamEncoderDecoderOutput):  # type: ignore[misc]
    """`item_indices` says which item of `allowed` each sequence is, or has -1."""

    item_indices: Tensor | None = None


# By whether the model has an encoder, and whether the search has a closed set.
_OUTPUT_TYPES = {
    (False, False): GenerateBeamDecoderOnlyOutput,
    (True, False): GenerateBeamEncoderDecoderOutput,
    (False, True): DecoderOnlyItemsOutput,
    (True, True): EncoderDecoderItemsOutput,
}


def filled_rows(spans: Sequence[range], places: int) -> list[int]:
    """The rows of each span, with its first repeated to fill `places`. An empty span is filled with row 0."""
    return [row for span in spans for row in [*span, *[span.start if span else 0] * (places - len(span))]]


class BeamOutput:
    """Records what the caller asked to see of each step, and builds the result."""

    def __init__(self, config: Any, prompts: Tensor, is_encoder_decoder: bool, has_items: bool) -> None:
        self.scores: Any = () if config.return_dict_in_generate and config.output_scores else None
        self._logits: Any = () if config.return_dict_in_generate and config.output_logits else None
        self.keeps_rows = self.scores is not None or self._logits is not None
        # The recorded rows of each prompt.
        self.places: int = config.num_beams
        self._config = config
        self._prompts = prompts
        self._type = _OUTPUT_TYPES[is_encoder_decoder, has_items]
        self._has_items = has_items
        self._fill = _fill_token(config)
        # For each prompt and step, the beam that each parent and token became.
        self._beams: list[list[dict[tuple[int, int], int]]] = [[] for _ in prompts]

    def padded_prompt(self, prompt: int, length: int) -> Tensor:
        ids = self._prompts[prompt]
        return torch.cat([ids, ids.new_full((length - len(ids),), max(self._fill, 0))])

    def record(self, logits: Tensor, scores: Tensor, spans: Sequence[range]) -> None:
        """Keeps a step's rows if they are wanted."""
        if self.scores is not None:
            self.scores += (scores[filled_rows(spans, self.places)].to(self._prompts.device),)
        if self._logits is not None:
            self._logits += (logits[filled_rows(spans, self.places)].to(self._prompts.device),)

    def record_beams(self, prompt: int, parents: Sequence[int], tokens: Sequence[int]) -> None:
        self._beams[prompt].append({origin: beam for beam, origin in enumerate(zip(parents, tokens))})

    def finish(self, results: Sequence[Sequence[BeamResult]]) -> Any:
        """`generate`'s result, from each prompt's. A sequence that a search could not supply is empty."""
        count, device = self._config.num_return_sequences, self._prompts.device
        rows = {prompt * count + rank: result for prompt, own in enumerate(results) for rank, result in enumerate(own)}
        lists = {row: result.tokens for row, result in rows.items()}
        tokens = np.full((len(results) * count, max(map(len, lists.values()))), self._fill, np.int64)
        for row, own_tokens in lists.items():
            tokens[row, : len(own_tokens)] = own_tokens
        for prompt in (prompt for prompt, own in enumerate(results) if own[0].constraint_unmet):
            wanted = "is a whole item of `allowed`" if self._has_items else "has all of `force_words_ids`"
            warnings.warn(f"no sequence for prompt {prompt} {wanted}; raise `max_new_tokens`", stacklevel=2)

        prompts = self._prompts.repeat_interleave(count, dim=0)
        sequences = torch.cat([prompts, torch.from_numpy(tokens).to(device)], dim=-1)
        if not self._config.return_dict_in_generate:
            return sequences

        beam_indices = np.full(tokens.shape, -1, np.int32)
        scores: NDArray[np.float32] = np.full(len(tokens), -np.inf, np.float32)
        items: NDArray[np.int64] = np.full(len(tokens), -1, np.int64)
        for row, result in rows.items():
            beam_indices[row, : len(lists[row])] = self._rows_behind(row // count, lists[row])
            scores[row] = result.score
            items[row] = -1 if result.item_index is None else result.item_index
        arrays: dict[str, Any] = {"beam_indices": beam_indices}
        if self._config.output_scores:
            arrays["sequences_scores"] = scores
        if self._has_items:
            arrays["item_indices"] = items
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        return self._type(sequences=sequences, scores=self.scores, logits=self._logits, **tensors)

    def _rows_behind(self, prompt: int, tokens: Sequence[int]) -> list[int]:
        """For each token, the recorded row that it was picked from."""
        beams = [0]
        for step, token in zip(self._beams[prompt], tokens[:-1]):
            beams.append(step[beams[-1], token])
        return [prompt * self.places + beam for beam in beams]


def _fill_token(config: Any) -> int:
    """What follows a short sequence. Like `generate`, it prefers the end token to a padding token of 0."""
    pad, ends = config._pad_token_tensor, config._eos_token_tensor
    if ends is not None and not pad:
        return int(ends[0])
    return -1 if pad is None else int(pad)
