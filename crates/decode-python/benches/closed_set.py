"""Times a beam search over a closed set, against transformers with a Python trie, outside the model's calls.

The items are a generative recommender's: a few tokens each, one from each of several codebooks. Both sides run whole
calls of `generate`, in turns, and must give the same sequences. Times are medians of this process's CPU time:

search    the decoding loop, less what it calls of the model: `forward`, preparing its inputs and reordering its cache
generate  the whole call of `generate`, less only `forward`
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from decode_llm import ClosedSet
from decode_llm.transformers import beam_search

PROMPT_LENGTH = 16
Trie = dict[int, "Trie"]


def own_loop(model: Any, input_ids: Any, **model_kwargs: Any) -> Any:
    return model._beam_search(input_ids, **model_kwargs)


class Clock:
    """Adds up the time spent in some functions, which may call one another."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            started, self._depth = time.process_time(), self._depth + 1
            result = function(*arguments, **keywords)
            self._depth -= 1
            self.seconds += 0 if self._depth else time.process_time() - started
            return result

        return call


class TimedModel:
    """A tiny model with random weights."""

    def __init__(self, vocab_size: int) -> None:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
        config = transformers.LlamaConfig(vocab_size=vocab_size, initializer_range=0.2, eos_token_id=None, **sizes)
        self._model = model = transformers.LlamaForCausalLM(config).eval()
        self._forward, self._model_work = Clock(), Clock()
        model.forward = self._forward.timed(model.forward)
        for name in ("forward", "_prefill", "prepare_inputs_for_generation", "_update_model_kwargs_for_generation"):
            setattr(model, name, self._model_work.timed(getattr(model, name)))
        model._reorder_cache = self._model_work.timed(lambda cache, rows: cache.reorder_cache(rows) or cache)

    def generate(self, loop: Callable[..., Any], **options: Any) -> tuple[Any, dict[str, float]]:
        self._forward.seconds = self._model_work.seconds = 0.0
        whole, looping = Clock(), Clock()
        sequences = whole.timed(self._model.generate)(**options, custom_generate=looping.timed(loop))
        search = looping.seconds - self._model_work.seconds
        return sequences, {"search": search, "generate": whole.seconds - self._forward.seconds}


def python_trie(items: list[list[int]]) -> Callable[[int, Any], list[int]]:
    root: Trie = {}
    for item in items:
        node = root
        for token in item:
            node = node.setdefault(token, {})

    def allowed(_prompt: int, ids: Any) -> list[int]:
        node = root
        for token in ids[PROMPT_LENGTH:].tolist():
            node = node[token]
        return list(node)

    return allowed


def compare(settings: argparse.Namespace, text_tokens: int) -> None:
    codes = np.random.default_rng(0).integers(settings.codebook, size=(settings.items, settings.length))
    items = text_tokens + settings.codebook * np.arange(settings.length) + codes
    vocab_size = text_tokens + settings.codebook * settings.length
    started = time.process_time()
    allowed = ClosedSet(items)
    our_build = time.process_time() - started
    trie = python_trie(items.tolist())
    their_build = time.process_time() - started - our_build
    print(f"{vocab_size} tokens: building takes {our_build:.2f} s, and {their_build:.2f} s for the Python trie")

    model, ours, theirs = TimedModel(vocab_size), [], []
    options = {"num_beams": settings.beams, "num_return_sequences": settings.beams, "max_new_tokens": settings.length}
    for _ in range(settings.searches):
        options["inputs"] = torch.randint(vocab_size, (1, PROMPT_LENGTH))
        actual, times = model.generate(beam_search, allowed=allowed, **options)
        ours.append(times)
        expected, times = model.generate(own_loop, prefix_allowed_tokens_fn=trie, **options)
        theirs.append(times)
        if actual.tolist() != expected.tolist():
            raise SystemExit(f"the results differ for the prompt {options['inputs'].tolist()}")
    for part in ours[0]:
        our_time, their_time = (1000 * statistics.median(times[part] for times in side) for side in (ours, theirs))
        print(f"  {part}: {our_time:.2f} ms, transformers {their_time:.2f} ms, {their_time / our_time:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--length", type=int, default=4, help="tokens in an item")
    parser.add_argument("--codebook", type=int, default=256, help="choices for each of them")
    parser.add_argument("--text-tokens", type=int, nargs="+", default=[0, 32_000, 151_000], help="other tokens")
    parser.add_argument("--beams", type=int, default=20)
    parser.add_argument("--searches", type=int, default=30)
    settings = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for text_tokens in settings.text_tokens:
        compare(settings, text_tokens)


if __name__ == "__main__":
    main()
