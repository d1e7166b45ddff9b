"""`NgramCache` against the class of SGLang 0.5.9: its recorded answers, and then the class itself."""

import importlib.util
import inspect
import logging
import sys
from pathlib import Path

import numpy as np
import pytest
from decode_llm.sglang import NgramCache

# `.ci/python` puts this release in a folder of its own, as the environment has a later one.
THEIR_FILE = Path(sys.prefix, "sglang-0.5.9/sglang/srt/speculative/cpp_ngram/ngram_cache.py")


@pytest.fixture(scope="module")
def recorded(vectors):
    return vectors("crates/ngram-cache/tests/data/ngram.json")


@pytest.fixture(scope="module")
def their_class():
    if not THEIR_FILE.exists():
        pytest.skip("SGLang 0.5.9 is missing; run `.ci/python`")
    spec = importlib.util.spec_from_file_location("sglang_ngram_cache", THEIR_FILE)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.NgramCache


def sorted_paths(cache, contexts):
    """Siblings come in no fixed order, so drafts are compared by their paths."""
    tokens, masks = cache.batch_get(contexts)
    slots = cache.draft_token_num
    assert (tokens.dtype, tokens.shape) == (np.int64, (len(contexts) * slots,))
    assert (masks.dtype, masks.shape) == (np.int64, (len(contexts) * slots * slots,))
    drafts = zip(tokens.reshape(-1, slots).tolist(), masks.reshape(-1, slots, slots).tolist(), strict=True)
    return [sorted(cache.leaf_paths_from_mask(*draft)) for draft in drafts]


def test_drafts_are_the_recorded_ones(recorded):
    for case in recorded["cases"]:
        cache = NgramCache(**case["settings"])
        for step in case["steps"]:
            if "put" in step:
                cache.batch_put(step["put"])
                cache.synchronize()
            elif "reset" in step:
                cache.reset()
            else:
                actual = sorted_paths(cache, [query["context"] for query in step["get"]])
                assert actual == [sorted(query["leaf_paths"]) for query in step["get"]], case["name"]
                for query in step["get"]:
                    mask = [[int(digit) for digit in row] for row in query["mask"]]
                    assert cache.leaf_paths_from_mask(query["tokens"], mask) == query["leaf_paths"]


def test_the_same_settings_are_refused(recorded):
    for settings in recorded["rejected_settings"]:
        with pytest.raises(ValueError):
            NgramCache(**settings)


def test_methods_have_the_same_arguments_and_defaults(their_class):
    def signatures(cls):
        methods = inspect.getmembers(cls, inspect.isfunction)
        return {name: [(p.name, p.default) for p in inspect.signature(f).parameters.values()] for name, f in methods}

    assert signatures(NgramCache) == signatures(their_class)


@pytest.mark.parametrize("settings", [{}, {"capacity": 300, "draft_token_num": 16}])
def test_random_text_gives_the_same_drafts(their_class, settings):
    random, caches = np.random.default_rng(0), [NgramCache(**settings), their_class(**settings)]
    for _ in range(50):
        texts, contexts = random.integers(1, 6, (2, 30)).tolist(), random.integers(1, 6, (4, 12)).tolist()
        for cache in caches:
            # Their wait ends when the last sequence has been taken, not stored.
            cache.batch_put([*texts, []])
            cache.synchronize()
        assert sorted_paths(caches[0], contexts) == sorted_paths(caches[1], contexts)


class Tokenizer:
    def decode(self, tokens, ensure_ascii):
        return "".join(chr(ord("a") + token) for token in tokens)


@pytest.mark.parametrize("tokenizer", [None, Tokenizer()])
def test_debug_result_logs_the_same_lines(their_class, tokenizer, caplog):
    caplog.set_level(logging.INFO)
    ours = NgramCache()
    ours.batch_put([[1, 2, 3, 4], [1, 2, 5]])
    ours.synchronize()
    drafts, logs = ours.batch_get([[1, 2], [9]]), []
    for cache in [ours, their_class()]:
        caplog.clear()
        cache.debug_result(*drafts, tokenizer)
        logs.append(caplog.messages)
    assert logs[0] == logs[1] != []
