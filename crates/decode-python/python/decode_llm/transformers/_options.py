"""Finds what the caller asked `generate` for, and refuses what cannot be honoured."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from transformers import GenerationConfig, GenerationMixin

from ._runner import with_defaults

_OTHER_METHOD = "it selects another way of decoding"
_NOT_RECORDED = "the model's inner states are not recorded"

# Neither way of decoding honours these. Each has its reason.
_NEVER = {
    "assistant_model": _OTHER_METHOD,
    "assistant_early_exit": _OTHER_METHOD,
    "prompt_lookup_num_tokens": _OTHER_METHOD,
    "use_mtp": _OTHER_METHOD,
    "penalty_alpha": _OTHER_METHOD,
    "dola_layers": _OTHER_METHOD,
    "low_memory": "rows are always evaluated together",
    "constraints": "`beam_search` takes phrases as `force_words_ids`",
    "synced_gpus": "ranks with different prompts would make different calls; FSDP and ZeRO-3 turn it on",
    "output_attentions": _NOT_RECORDED,
    "output_hidden_states": _NOT_RECORDED,
}

# Options for which 1 means off, as None and zero do for all.
_OFF_AT_ONE = ("num_beams", "num_beam_groups", "guidance_scale")


def withheld_arguments() -> dict[str, Any]:
    """The arguments that the running `generate` takes and does not pass to a custom function.

    They can only be read from its frame. Otherwise they would be lost, and a reader of the streamer would wait forever.
    """
    generate = inspect.unwrap(GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not generate:
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("this is not called directly; pass it to `model.generate` as `custom_generate`")
    given = {name: frame.f_locals[name] for name in ("streamer", "assistant_model", "synced_gpus")}
    return with_defaults(frame.f_locals["self"], given)


def refuse(
    method: str,
    config: GenerationConfig,
    withheld: Mapping[str, Any],
    reasons: Mapping[str, str],
    but: Collection[str] = (),
) -> None:
    """Raises if an option is on that no method honours, or that `reasons` names, unless it is in `but`."""
    for name, reason in {**reasons, **_NEVER}.items():
        value = withheld.get(name, getattr(config, name, None))
        if name in but or value is None or value == 0 or (name in _OFF_AT_ONE and value == 1):
            continue
        shown = f"{name}={value}" if isinstance(value, int | float) else name
        raise ValueError(f"{method} does not support `{shown}`: {reason}")
