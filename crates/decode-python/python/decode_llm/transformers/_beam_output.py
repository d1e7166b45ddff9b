"""Lays out the results of beam searches as `generate` does."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.generation.utils import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput

from .. import BeamResult


def filled_rows(spans: Sequence[range], places: int) -> list[int]:
    """The rows of each span, with its first repeated to fill `places`. An empty span is filled with row 0."""
    return [row for span in spans for row in [*span, *[span.start if span else 0] * (places - len(span))]]


class BeamOutput:
    """Records what the caller asked to see of each step, and builds the result."""

    def __init__(self, config: Any, prompts: Tensor, is_encoder_decoder: bool) -> None:
        self.scores: Any = () if config.return_dict_in_generate and config.output_scores else None
        self._logits: Any = () if config.return_dict_in_generate and config.output_logits else None
        self._config = config
        self._prompts = prompts
        self._type = GenerateBeamEncoderDecoderOutput if is_encoder_decoder else GenerateBeamDecoderOnlyOutput
        self._fill = _fill_token(config)
        self._places = 0
        # For each prompt and step, the beam that each parent and token became.
        self._beams: list[list[dict[tuple[int, int], int]]] = [[] for _ in prompts]

    def padded_prompt(self, prompt: int, length: int) -> Tensor:
        ids = self._prompts[prompt]
        return torch.cat([ids, ids.new_full((length - len(ids),), max(self._fill, 0))])

    def record(self, logits: Tensor, scores: Tensor, spans: Sequence[range], places: int) -> None:
        """Keeps a step's rows if they are wanted, with `places` rows for each prompt."""
        self._places = places
        if self.scores is not None:
            self.scores += (scores[filled_rows(spans, places)].to(self._prompts.device),)
        if self._logits is not None:
            self._logits += (logits[filled_rows(spans, places)].to(self._prompts.device),)

    def record_beams(self, prompt: int, parents: Sequence[int], tokens: Sequence[int]) -> None:
        self._beams[prompt].append({origin: beam for beam, origin in enumerate(zip(parents, tokens))})

    def finish(self, results: Sequence[Sequence[BeamResult]]) -> Any:
        """`generate`'s result, from each prompt's. A sequence that a search could not supply is empty."""
        count, device = self._config.num_return_sequences, self._prompts.device
        longest = max(len(result.tokens) for own in results for result in own)
        tokens = torch.full((len(results) * count, longest), self._fill)
        beam_indices = torch.full_like(tokens, -1, dtype=torch.int32)
        scores = torch.full((len(tokens),), -torch.inf)
        for prompt, own in enumerate(results):
            for row, result in enumerate(own, start=prompt * count):
                tokens[row, : len(result.tokens)] = torch.tensor(result.tokens)
                beam_indices[row, : len(result.tokens)] = torch.tensor(self._rows_behind(prompt, result.tokens))
                scores[row] = result.score
            if own[0].constraint_unmet:
                message = f"no sequence for prompt {prompt} has all of `force_words_ids`; raise `max_new_tokens`"
                warnings.warn(message, stacklevel=2)

        sequences = torch.cat([self._prompts.repeat_interleave(count, dim=0), tokens.to(device)], dim=-1)
        if not self._config.return_dict_in_generate:
            return sequences
        fields: dict[str, Any] = {
            "sequences": sequences,
            "sequences_scores": scores.to(device) if self._config.output_scores else None,
            "scores": self.scores,
            "logits": self._logits,
            "beam_indices": beam_indices.to(device),
        }
        return self._type(**fields)

    def _rows_behind(self, prompt: int, tokens: Sequence[int]) -> list[int]:
        """For each token, the recorded row that it was picked from."""
        beams = [0]
        for step, token in zip(self._beams[prompt], tokens[:-1]):
            beams.append(step[beams[-1], token])
        return [prompt * self._places + beam for beam in beams]


def _fill_token(config: Any) -> int:
    """What follows a short sequence. Like `generate`, it prefers the end token to a padding token of 0."""
    pad, ends = config._pad_token_tensor, config._eos_token_tensor
    if ends is not None and not pad:
        return int(ends[0])
    return -1 if pad is None else int(pad)
