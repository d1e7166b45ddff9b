"""Beam search as a `custom_generate` function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from .. import BeamSearch, ClosedSet
from ._adapters import adapters_following
from ._beam_options import StopRules, closed_sets, new_search
from ._beam_output import BeamOutput, filled_rows
from ._beam_rows import BeamRows
from ._options import refuse, withheld_arguments
from ._runner import Runner, run_own_loop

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
    allowed: ClosedSet | Sequence[ClosedSet] | None = None,
    **model_kwargs: Any,
) -> Any:
    """Plain, diverse (`num_beam_groups`) and constrained (`force_words_ids`, `allowed`) beam search.

    Pass it to `generate` as `custom_generate`. `allowed` goes to `generate` too, and is one set or one for each prompt.
    """
    config: Any = generation_config
    our_options = _options_of_ours(config, allowed)
    their_options = _options_of_own_loop(config, our_options)
    refuse("beam_search", config, withheld_arguments(), _REFUSED, but=their_options)
    if config.num_beams < 1:
        raise ValueError(f"`num_beams` must be at least 1, not {config.num_beams}")
    # To `generate`, one beam means no search. Whisper stays at one once it has fallen back.
    if their_options or (config.num_beams == 1 and not our_options):
        rules = {"logits_processor": logits_processor, "stopping_criteria": stopping_criteria}
        return run_own_loop(model, input_ids, config, **rules, **model_kwargs)

    prompts = input_ids[:: config.num_beams]
    sets = closed_sets(allowed, len(prompts))
    rows = BeamRows(Runner(model, config, model_kwargs), input_ids, config.num_beams)
    output = BeamOutput(config, prompts, model.config.is_encoder_decoder, has_items=allowed is not None)
    with adapters_following(model, len(input_ids), rows.origins):
        searches = _search(config, rows, sets, logits_processor, StopRules(stopping_criteria, output), output)
    return output.finish([search.results() for search in searches])


def _options_of_ours(config: Any, allowed: Any) -> list[str]:
    """The options that are set, and that transformers' own loop would ignore."""
    is_set = {
        "allowed": allowed is not None,
        "force_words_ids": config.force_words_ids is not None,
        "num_beam_groups": config.num_beams != 1 and config.num_beam_groups not in (None, 1),
    }
    return [name for name in is_set if is_set[name]]


def _options_of_own_loop(config: Any, our_options: Sequence[str]) -> list[str]:
    """The options that Whisper has turned on in the middle of a job, and that only transformers' own loop honours."""
    causes = {}
    if config.do_sample and config.num_beams == 1:
        causes["do_sample"] = "sampling with one beam"
    if getattr(config, "return_token_timestamps", False):
        causes["output_attentions"] = "`return_token_timestamps`"
    if causes and our_options:
        cause = min(causes.values())
        raise ValueError(
            f"beam_search does not support `{our_options[0]}` with {cause}, which transformers itself runs"
        )
    return list(causes)


def _search(
    config: Any,
    rows: BeamRows,
    sets: Sequence[ClosedSet | None],
    processors: LogitsProcessorList,
    rules: StopRules,
    output: BeamOutput,
) -> list[BeamSearch]:
    """Runs a search for each prompt to its end."""
    logits, width = rows.prefill(), config.num_beams
    prompts = rows.ids
    searches = [new_search(config, rules, *each, vocab_size=logits.shape[-1]) for each in zip(prompts, sets)]
    # A stopping criterion may end any candidate, so as many are listed as `generate` looks at.
    listed = max(2, 1 + len(rules.end_tokens)) * width if rules.others else searches[0].top_count
    output.places = searches[0].max_beams
    # Under a closed set, the search needs of a row only its log-sum-exp and a few logits, and is quickest at those.
    takes_whole_rows = sets[0] is not None and logits.is_cpu and not processors and not output.keeps_rows
    step: Callable[..., tuple[Any, Any]]
    # The rows of each prompt's live beams.
    spans = [range(prompt, prompt + 1) for prompt in range(len(prompts))]
    while True:
        logits = logits.float()
        if takes_whole_rows:
            step, arrays = BeamSearch.step, [logits.numpy()]
        else:
            allowed = _allowed_tokens(searches, logits.device)
            scores = _process(processors, rows.ids, _logprobs(logits, allowed), spans, width, output)
            output.record(logits, scores, spans)
            best = _best_tokens(scores, listed, searches[0]) if allowed is None else allowed.to(scores.device)
            step, arrays = BeamSearch.step_top, [best.cpu().numpy(), scores.gather(-1, best).cpu().numpy()]

        parents: list[int] = []
        tokens: list[int] = []
        for prompt, (search, span) in enumerate(zip(searches, spans)):
            first = len(parents)
            if span:
                own_parents, own_tokens = step(search, *(array[span.start : span.stop] for array in arrays))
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
    return searches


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


def _logprobs(logits: Tensor, allowed: Tensor | None) -> Tensor:
    """With closed sets, processors and the caller see what `prefix_allowed_tokens_fn` would leave."""
    logprobs = logits.log_softmax(-1)
    if allowed is None:
        return logprobs
    kept = logprobs.gather(-1, allowed)
    return logprobs.fill_(-torch.inf).scatter_(-1, allowed, kept)


def _best_tokens(scores: Tensor, count: int, search: BeamSearch) -> Tensor:
    """Reduces each row on its device to the tokens that `search` requires and its `count` best others."""
    required = search.required_tokens.tolist()
    if required:
        scores = scores.index_fill(-1, torch.tensor(required, device=scores.device), torch.inf)
    return scores.topk(min(count + len(required), scores.shape[-1])).indices


def _allowed_tokens(searches: Sequence[BeamSearch], device: torch.device) -> Tensor | None:
    """With closed sets, the tokens that each live beam may take. A short row repeats its last."""
    tables = [table for search in searches if (table := search.allowed_tokens) is not None]
    if not tables:
        return None
    width = max(table.shape[1] for table in tables)
    filled = [table.take(np.arange(width), axis=1, mode="clip") for table in tables]
    return torch.from_numpy(np.concatenate(filled)).to(device)
