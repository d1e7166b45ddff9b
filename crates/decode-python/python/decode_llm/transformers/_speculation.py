"""Speculative decoding as a `custom_generate` function."""

import copy
import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from .. import Draft, DraftCache, DraftSizer
from ._drafters import Drafters, best_tokens
from ._options import refuse, withheld_arguments
from ._runner import Runner
from ._sequences import Sequences
from ._support import Mode, Room, Support, find_support
from ._trees import keep_paths, keeping_old_keys, with_guesses

_LOG = logging.getLogger("decode_llm.transformers")

MAX_DRAFT_SIZE = 256
# Where ranks must agree, no clock may choose the size. Rows are nearly free on an accelerator, and not on a CPU.
_AGREED_SIZE_ON_CPU = 7
_AGREED_SIZE_ON_ACCELERATOR = 31

_FOR_BEAMS = "use `decode_llm.transformers.beam_search` for beams"
_REFUSED = dict.fromkeys(("num_beams", "num_beam_groups", "diversity_penalty", "force_words_ids"), _FOR_BEAMS)


@dataclass(frozen=True)
class Report:
    """How a call to `generate` went."""

    mode: Mode
    """Whether the model was given trees, chains or no guesses."""
    reason: str | None
    """Why it was not given trees."""
    tokens: int
    """The tokens added to each row."""
    steps: int
    """The calls to the model, counting the prompt's as one."""


class Speculation:
    """Greedy decoding or sampling with `generate`'s tokens, in fewer calls to the model.

    Pass it as `custom_generate`, and keep it: its guesses improve with each request. `cache` holds what it has learned,
    and suits one tokenizer. `draft_size` fixes the guesses per step, which otherwise follow the model's timings.
    """

    def __init__(self, cache: DraftCache | None = None, *, draft_size: int | None = None) -> None:
        if cache is not None and not isinstance(cache, DraftCache):
            raise TypeError(f"`cache` must be a decode_llm.DraftCache, not {type(cache).__name__}")
        if draft_size is not None and (type(draft_size) is not int or not 0 <= draft_size <= MAX_DRAFT_SIZE):
            raise ValueError(f"`draft_size` must be an integer from 0 to {MAX_DRAFT_SIZE}, not {draft_size!r}")
        self.cache = DraftCache() if cache is None else cache
        self.last_report: Report | None = None
        self._draft_size = draft_size
        self._sizers: WeakKeyDictionary[PreTrainedModel, dict[int, DraftSizer]] = WeakKeyDictionary()
        self._logged: set[Support] = set()

    def __call__(
        self,
        model: PreTrainedModel,
        input_ids: Tensor,
        logits_processor: LogitsProcessorList,
        stopping_criteria: StoppingCriteriaList,
        generation_config: GenerationConfig,
        **model_kwargs: Any,
    ) -> Any:
        withheld = withheld_arguments()
        refuse("Speculation", generation_config, withheld, _REFUSED)
        if model.config.is_encoder_decoder:
            raise ValueError(f"Speculation needs a causal model, and {type(model).__name__} is an encoder-decoder")

        prompts = _without_padding(input_ids, model_kwargs.get("attention_mask"))
        runner = Runner(model, generation_config, model_kwargs)
        sequences = Sequences(input_ids, logits_processor, stopping_criteria, generation_config, withheld["streamer"])
        logits = runner.prefill(input_ids)
        first_tokens = sequences.append(logits)
        drafters = Drafters(self.cache, prompts, self._size(model, len(prompts)), vocab_size=logits.shape[-1])
        drafters.extend(sequences, [first_tokens])

        support = find_support(runner, runner.next_inputs(sequences.ids))
        self._log_once(model, support)
        room = Room(runner)
        steps = 1
        while not sequences.are_finished:
            guesses = 0 if support.mode == "plain" else room.guesses(runner.cache.get_seq_length() + 1, MAX_DRAFT_SIZE)
            drafts = drafters.draft(sequences, guesses, branching=1 if support.mode == "chain" else None)
            _step(runner, sequences, drafters, drafts, support.mode)
            steps += 1
        self.last_report = Report(support.mode, support.reason, sequences.ids.shape[1] - input_ids.shape[1], steps)
        return sequences.finish(runner.cache)

    def _size(self, model: PreTrainedModel, rows: int) -> int | DraftSizer:
        if self._draft_size is not None:
            return self._draft_size
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return _AGREED_SIZE_ON_CPU if model.device.type == "cpu" else _AGREED_SIZE_ON_ACCELERATOR
        return copy.copy(self._sizers.setdefault(model, {}).setdefault(rows, DraftSizer()))

    def _log_once(self, model: PreTrainedModel, support: Support) -> None:
        if support.mode != "tree" and support not in self._logged:
            self._logged.add(support)
            given = "chains instead of trees" if support.mode == "chain" else "no guesses"
            _LOG.warning("%s gets %s, because %s", type(model).__name__, given, support.reason)


def _without_padding(input_ids: Tensor, mask: Tensor | None) -> list[list[int]]:
    # With a filled cache or with embeddings, the mask also covers places that have no ids.
    if mask is None or not 0 < input_ids.shape[1] <= mask.shape[1]:
        return list(input_ids.tolist())
    return [ids[seen != 0].tolist() for ids, seen in zip(input_ids.cpu(), mask[:, -input_ids.shape[1] :].cpu())]


def _step(runner: Runner, sequences: Sequences, drafters: Drafters, drafts: Sequence[Draft], mode: Mode) -> None:
    """Evaluates the drafts, takes the tokens that they confirm, and learns from every node."""
    size = max(map(len, drafts))
    started = time.perf_counter()
    inputs = runner.next_inputs(sequences.ids)
    with keeping_old_keys(runner.cache) if size > 1 else nullcontext():
        outputs = runner.forward(with_guesses(runner, inputs, drafts, mode) if size > 1 else inputs)
        logits = outputs.logits[:, -size:]
        # This waits for the device, so it comes before the clock is read.
        best_ids, best_logits = best_tokens(logits)
        seconds = time.perf_counter() - started
        paths, columns, missed = _walk(sequences, drafts, logits)
        if size > 1:
            keep_paths(runner.cache, size, paths)
    runner.advance(outputs, len(columns))
    drafters.learn(drafts, paths, best_ids, best_logits)
    drafters.observe(seconds, columns, missed if size > 1 else [])
    drafters.extend(sequences, columns)


def _walk(
    sequences: Sequences, drafts: Sequence[Draft], logits: Tensor
) -> tuple[list[list[int]], list[list[int]], list[int]]:
    """Goes down all the drafts together for as long as each has the token that is picked.

    Returns each row's path from the root, the tokens of all rows for each place, and the rows that had no such guess.
    """
    paths = [[0] for _ in drafts]
    columns = []
    while True:
        tokens = sequences.append(torch.stack([logits[row, path[-1]] for row, path in enumerate(paths)]))
        columns.append(tokens)
        children = [draft.child(path[-1], token) for draft, path, token in zip(drafts, paths, tokens)]
        missed = [row for row, child in enumerate(children) if child is None]
        if missed or sequences.are_finished:
            return paths, columns, missed
        paths = [[*path, child] for path, child in zip(paths, children) if child is not None]
