"""Beam search as a `custom_generate` function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import (
    EosTokenCriteria,
    GenerationConfig,
    LogitsProcessorList,
    MaxLengthCriteria,
    MaxTimeCriteria,
    PreTrainedModel,
    StoppingCriteriaList,
)

from .. import BeamSearch
from ._beam_output import BeamOutput, filled_rows
from ._beam_rows import BeamRows
from ._options import refuse, withheld_arguments
from ._runner import Runner

_REFUSED = {
    "do_sample": "set `do_sample=False`, or sample beams with `generate` alone",
    "streamer": "the best beam is not known until the end",
    "guidance_scale": "its cache does not follow the beams",
}


def beam_search(
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    **model_kwargs: Any,
) -> Any:
    """Plain, diverse (`num_beam_groups`) and constrained (`force_words_ids`) beam search.

    Pass it to `generate` as `custom_generate`.
    """
    config: Any = generation_config
    refuse("beam_search", config, withheld_arguments(), _REFUSED)
    if config.num_beams < 1:
        raise ValueError(f"`num_beams` must be at least 1, not {config.num_beams}")
    width, prompts = config.num_beams, input_ids[:: config.num_beams]
    runner = Runner(model, config, model_kwargs)
    rows = BeamRows(runner, input_ids, width)
    output = BeamOutput(config, prompts, model.config.is_encoder_decoder)
    rules = _StopRules(stopping_criteria, output)

    logits = rows.prefill()
    searches = [_new_search(config, rules, prompt, vocab_size=logits.shape[-1]) for prompt in prompts]
    # A stopping criterion may end any candidate, so as many are listed as `generate` looks at.
    listed = max(2, 1 + len(rules.end_tokens)) * width if rules.others else searches[0].top_count
    # The rows of each prompt's live beams.
    spans = [range(prompt, prompt + 1) for prompt in range(len(prompts))]
    while True:
        logits = logits.float()
        scores = _process(logits_processor, rows.ids, logits.log_softmax(-1), spans, width, output)
        output.record(logits, scores, spans, searches[0].max_beams)
        ids, values = _candidates(scores, listed, searches[0].required_tokens.tolist())

        parents: list[int] = []
        tokens: list[int] = []
        for prompt, (search, span) in enumerate(zip(searches, spans)):
            first = len(parents)
            if span:
                own_parents, own_tokens = search.step_top(ids[span.start : span.stop], values[span.start : span.stop])
                output.record_beams(prompt, own_parents.tolist(), own_tokens.tolist())
                parents += (own_parents + span.start).tolist()
                tokens += own_tokens.tolist()
            spans[prompt] = range(first, len(parents))
        if not parents or rules.is_out_of_time(prompts):
            break
        logits = rows.extend(parents, tokens)

    for search in searches:
        if not search.is_finished:
            search.cancel()
    return output.finish([search.results() for search in searches])


class _StopRules:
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


def _new_search(config: Any, rules: _StopRules, prompt: Tensor, vocab_size: int) -> BeamSearch:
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
        stop=rules.after(prompt),
    )


def _required_phrases(words: Any) -> list[list[list[int]]]:
    """The alternatives of each entry of `force_words_ids`, which is a phrase or a list of alternative phrases."""

    def is_list_of(value: Any, is_item: Callable[[Any], bool]) -> bool:
        return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_item, value))

    def is_phrase(value: Any) -> bool:
        return is_list_of(value, lambda token: type(token) is int and token >= 0)

    if words is None:
        return []
    if not is_list_of(words, lambda word: is_phrase(word) or is_list_of(word, is_phrase)):
        raise ValueError(
            f"`force_words_ids` must list phrases of token ids, or lists of alternative phrases, and is {words!r:.200}"
        )
    return [[word] if is_phrase(word) else word for word in words]


def _process(
    processors: LogitsProcessorList,
    ids: Tensor,
    logprobs: Tensor,
    spans: Sequence[range],
    width: int,
    output: BeamOutput,
) -> Tensor:
    """Runs the processors on each beam's row.

    They find a row's prompt from its index, so each call has `width` rows for every prompt, as in `generate`. A prompt
    with fewer beams repeats one, a finished one is padded, and one with more takes several calls.
    """
    if not processors:
        return logprobs
    logprobs = logprobs.to(ids.device)
    scores = torch.empty_like(logprobs)
    for start in range(0, max(map(len, spans)), width):
        pages = [span[start : start + width] for span in spans]
        index = ids.new_tensor(filled_rows([page or span[:1] for page, span in zip(pages, spans)], width))
        page_ids = ids[index]
        for prompt, span in enumerate(spans):
            if not span:
                page_ids[prompt * width : (prompt + 1) * width] = output.padded_prompt(prompt, ids.shape[1])
        places = [prompt * width + place for prompt, page in enumerate(pages) for place in range(len(page))]
        scores[index[places]] = processors(page_ids, logprobs[index])[places].to(scores.dtype)
    return scores


def _candidates(scores: Tensor, count: int, required: list[int]) -> tuple[Any, Any]:
    """Reduces each row on its device to the `required` tokens and its `count` best others."""
    ranked = scores
    if required:
        ranked = scores.index_fill(-1, torch.tensor(required, device=scores.device), torch.inf)
    ids = ranked.topk(min(count + len(required), scores.shape[-1])).indices
    return ids.cpu().numpy(), scores.gather(-1, ids).cpu().numpy()
