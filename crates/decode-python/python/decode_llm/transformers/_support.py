"""Decides whether a model can evaluate a tree of guesses, a chain of them, or none."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from transformers import DynamicCache

from ._adapters import has_activated_lora
from ._rollback import can_roll_back, filled_layers, is_recurrent
from ._runner import Runner

Mode = Literal["tree", "chain", "plain"]

# Inputs in which a guess takes the value of the token before it.
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
_KNOWN_INPUTS = ("input_ids", "attention_mask", "position_ids", *TOKEN_TYPES)


@dataclass(frozen=True)
class Support:
    """The most that a model can take, and what keeps it from taking a tree."""

    mode: Mode
    reason: str | None = None


def find_support(runner: Runner, inputs: dict[str, Any]) -> Support:
    """Judges by the cache after the prompt, and by the `inputs` of the next call."""
    if reason := _obstacle_to_guesses(runner, inputs):
        return Support("plain", reason)
    if reason := _obstacle_to_trees(runner, inputs):
        return Support("chain", reason)
    return Support("tree")


def layer_types(config: Any) -> set[str]:
    """The kinds of attention in a text model, under transformers' names."""
    if getattr(config, "layer_types", None):
        return set(config.layer_types)
    if getattr(config, "sliding_window", None):
        return {"sliding_attention"}
    return {"chunked_attention" if getattr(config, "attention_chunk_size", None) else "full_attention"}


def _obstacle_to_guesses(runner: Runner, inputs: dict[str, Any]) -> str | None:
    cache = runner.cache
    if cache is None or not runner.kwargs["use_cache"]:
        return "it runs without a cache"
    if has_activated_lora(runner.model):
        return "its activated LoRA counts its tokens from the end of each call"
    if getattr(runner.model, "_is_stateful", False):
        return "its recurrent state cannot be rolled back"
    if type(cache) is not DynamicCache:
        return f"its {type(cache).__name__} cannot be rolled back"
    if cache.offloading:
        return "its cache is offloaded"
    layers = filled_layers(cache)
    for layer in layers:
        if not can_roll_back(layer):
            return f"its cache's {type(layer).__name__} cannot be rolled back"
    if len({int(layer.get_seq_length()) for layer in layers}) != 1:
        return "its cache's layers differ in length"
    for name, value in inputs.items():
        if isinstance(value, torch.Tensor) and name not in _KNOWN_INPUTS:
            return f"its input `{name}` has no known value for a guess"
    if inputs["input_ids"].shape[1:] != (1,):
        return "it evaluates more than the last token in a step"
    return None


def _obstacle_to_trees(runner: Runner, inputs: dict[str, Any]) -> str | None:
    if any(map(is_recurrent, runner.cache.layers)):
        return "its recurrent layers take tokens in a row"
    config = runner.model.config.get_text_config(decoder=True)
    if config._attn_implementation not in ("sdpa", "eager"):
        return f"its {config._attn_implementation} attention takes no mask of ours"
    # The flag is a model's promise that it can run packed sequences, where a place in the cache means nothing.
    if inputs.get("position_ids") is None or not runner.model._supports_attention_backend:
        return "it may take a token's position from its place in the cache"
    if others := layer_types(config) - {"full_attention", "sliding_attention"}:
        return f"it has {min(others)} layers"
    windows = _windows(runner.cache)
    if len(windows) > 1:
        return "its sliding windows differ in size"
    if bool(windows) != ("sliding_attention" in layer_types(config)):
        return "its cache was not built for its sliding window"
    return None


def _windows(cache: Any) -> set[int]:
    return {layer.sliding_window for layer in filled_layers(cache) if layer.is_sliding}


class Room:
    """Keeps guesses from the lengths at which they would change the logits of other nodes, or fail.

    Those are the end of the model's positions, and the length at which LongRoPE changes its frequencies.
    """

    def __init__(self, runner: Runner) -> None:
        config = runner.model.config.get_text_config(decoder=True)
        self._end: int | None = getattr(config, "max_position_embeddings", None)
        rope = getattr(config, "rope_parameters", None) or {}
        ropes = [rope, *(value for value in rope.values() if isinstance(value, dict))]
        self._switches: list[int] = [
            rope["original_max_position_embeddings"] for rope in ropes if rope.get("rope_type") == "longrope"
        ]
        # Phi-3 evaluates everything again at this length, whatever its kind of RoPE.
        if restart := getattr(config, "original_max_position_embeddings", None):
            self._switches.append(restart)
        mask = runner.kwargs.get("attention_mask")
        self._least_padding = 0 if mask is None else int((mask == 0).sum(-1).min())

    def guesses(self, length: int, wanted: int) -> int:
        """How many of `wanted` guesses may follow a root that makes the cache `length` long."""
        limits = [switch for switch in self._switches if length - self._least_padding <= switch + 1]
        if self._end is not None:
            limits.append(self._end)
        return max(0, min([wanted, *(limit - length for limit in limits)]))
