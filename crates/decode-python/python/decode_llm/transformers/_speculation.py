"""Speculative decoding as a `custom_generate` function."""

import copy
import logging
import operator
from dataclasses import dataclass
from typing import Any, SupportsIndex
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from .. import DraftCache, DraftSizer
from ._drafters import Drafters
from ._options import refuse, withheld_arguments
from ._rollback import state_bytes
from ._runner import Runner
from ._sequences import Sequences
from ._steps import Steps
from ._support import Mode, Support

_LOG = logging.getLogger("decode_llm.transformers")

MAX_DRAFT_SIZE = 256
# Where ranks must agree, no clock may choose the size. Rows are nearly free on an accelerator, and not on a CPU.
_AGREED_SIZE_ON_CPU = 7
_AGREED_SIZE_ON_ACCELERATOR = 31
# A recurrent model records its whole state for each guess.
_MAX_RECORDED_BYTES = 2**30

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

    def __init__(self, cache: DraftCache | None = None, *, draft_size: SupportsIndex | None = None) -> None:
        if cache is not None and not isinstance(cache, DraftCache):
            raise TypeError(f"`cache` must be a decode_llm.DraftCache, not {type(cache).__name__}")
        self.cache = DraftCache() if cache is None else cache
        self.last_report: Report | None = None
        self._draft_size = None if draft_size is None else _checked_size(draft_size)
        # A prompt may hold ids that the model neither embeds nor writes, such as an image's.
        self._largest_prompt_id = 0
        self._sizers: WeakKeyDictionary[PreTrainedModel, dict[int, DraftSizer]] = WeakKeyDictionary()
        self._logged: set[Support] = set()

    def __getstate__(self) -> dict[str, Any]:
        """Timings belong to this process's models, and are not pickled."""
        return {name: value for name, value in vars(self).items() if name != "_sizers"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sizers=WeakKeyDictionary())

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
        drafters = Drafters(self.cache, prompts, self._size(model, len(prompts)))
        drafters.extend(sequences, [first_tokens])

        self._largest_prompt_id = max(self._largest_prompt_id, *(max(prompt, default=0) for prompt in prompts))
        steps = Steps(runner, sequences, drafters, logits.shape[-1], self._largest_prompt_id)
        limit = 0 if steps.support.mode == "plain" else self._most_guesses(runner.cache)
        while not sequences.are_finished:
            self._log_once(model, steps.support)
            steps.step(limit)
        tokens = sequences.ids.shape[1] - input_ids.shape[1]
        self.last_report = Report(steps.support.mode, steps.support.reason, tokens, 1 + steps.calls)
        return sequences.finish(runner.cache)

    def _most_guesses(self, model_cache: Any) -> int:
        if self._draft_size is not None:
            return self._draft_size
        return max(1, min(MAX_DRAFT_SIZE, _MAX_RECORDED_BYTES // max(1, state_bytes(model_cache))))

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


def _checked_size(size: Any) -> int:
    is_integer = isinstance(size, SupportsIndex) and not isinstance(size, bool)
    if not is_integer or not 0 <= operator.index(size) <= MAX_DRAFT_SIZE:
        raise ValueError(f"`draft_size` must be an integer from 0 to {MAX_DRAFT_SIZE}, not {size!r}")
    return operator.index(size)
