"""Turns the options of `generate` into one search for each prompt."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import EosTokenCriteria, MaxLengthCriteria, MaxTimeCriteria, StoppingCriteriaList

from .. import BeamSearch, ClosedSet, _convert
from ._beam_output import BeamOutput


class StopRules:
    """The caller's stopping criteria, split into those that the search knows and those that it must ask."""

    def __init__(self, criteria: StoppingCriteriaList, output: BeamOutput) -> None:
        self.max_length: int = min(each.max_length for each in criteria if isinstance(each, MaxLengthCriteria))
        self.end_tokens: list[int] = [
            token
            for each in criteria
            if type(each) is EosTokenCriteria
            for token in each.eos_token_id.view(-1).tolist()
        ]
        known = (MaxLengthCriteria, EosTokenCriteria, MaxTimeCriteria)
        self.others = StoppingCriteriaList(each for each in criteria if type(each) not in known)
        self._clocks = [each for each in criteria if type(each) is MaxTimeCriteria]
        self._output = output

    def after(self, prompt: Tensor) -> Callable[[list[int]], bool] | None:
        """A function that says whether a criterion ends `prompt` after some tokens."""

        def stops(tokens: list[int]) -> bool:
            return bool(self.others(torch.cat([prompt, prompt.new_tensor(tokens)])[None], self._output.scores))

        return stops if self.others else None

    def is_out_of_time(self, prompts: Tensor) -> bool:
        return any(clock(prompts, None).any() for clock in self._clocks)


def new_search(config: Any, rules: StopRules, prompt: Tensor, allowed: ClosedSet | None, vocab_size: int) -> BeamSearch:
    return BeamSearch(
        config.num_beams,
        vocab_size=vocab_size,
        max_new_tokens=rules.max_length - len(prompt),
        # Some configs name an end token that the model cannot produce.
        end_tokens=[token for token in rules.end_tokens if 0 <= token < vocab_size],
        results=config.num_return_sequences,
        length_penalty=config.length_penalty,
        early_stopping=config.early_stopping,
        groups=config.num_beam_groups,
        diversity_penalty=config.diversity_penalty,
        require=_required_phrases(config.force_words_ids),
        allowed=allowed,
        stop=rules.after(prompt),
    )


def closed_sets(allowed: Any, prompts: int) -> Sequence[ClosedSet | None]:
    """Each prompt's set. `allowed` is one set, a list with a set for each prompt, or the items of a set."""
    if allowed is None or isinstance(allowed, ClosedSet):
        return [allowed] * prompts
    if not (isinstance(allowed, Sequence) and allowed and all(isinstance(each, ClosedSet) for each in allowed)):
        return [ClosedSet(allowed)] * prompts
    if len(allowed) != prompts:
        raise ValueError(f"`allowed` has {len(allowed)} sets for {prompts} prompts; give one set, or one for each")
    return allowed


def _required_phrases(words: Any) -> list[list[list[int]]]:
    """The alternatives of each entry of `force_words_ids`, which is a phrase or a list of alternative phrases."""

    def is_list_of(value: Any, is_item: Callable[[Any], bool]) -> bool:
        return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_item, value))

    def is_phrase(value: Any) -> bool:
        return is_list_of(value, lambda token: type(token) is int and token >= 0)

    if words is None:
        return []
    words = _convert.plain("force_words_ids", words)
    if not is_list_of(words, lambda word: is_phrase(word) or is_list_of(word, is_phrase)):
        raise ValueError(
            f"`force_words_ids` must list phrases of token ids, or lists of alternative phrases, and is {words!r:.200}"
        )
    return [[word] if is_phrase(word) else word for word in words]
