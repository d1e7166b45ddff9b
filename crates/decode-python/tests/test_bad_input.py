import contextlib

import numpy as np
import pytest
from decode_llm import BeamSearch, Chain, ClosedSet, Draft, DraftCache, DraftSizer, Simulator, verify, verify_picks
from decode_llm.llama_cpp import DraftModel
from decode_llm.sglang import NgramCache, NgramCorpus

ROW = np.arange(8, dtype=np.float32)
ROWS = np.stack([ROW, ROW])
IDS = np.array([[1, 2], [3, 4]])


def search(**options):
    return BeamSearch(**{"width": 2, "vocab_size": 8, "max_new_tokens": 3} | options)


def used_chain():
    chain = Chain()
    chain.sample(ROW)
    return chain


def finished_drafter():
    drafter = DraftCache().drafter([1])
    drafter.finish()
    return drafter


REFUSALS = {
    "logits has dtype float64": lambda: Chain().sample(np.array([0.1, 0.2])),
    "logits has dtype complex64": lambda: Chain().sample(ROW.astype(np.complex64)),
    r"logits has shape \(2, 8\)": lambda: Chain().sample(ROWS),
    r"mask has shape \(7,\)": lambda: Chain().sample(ROW, np.ones(7, bool)),
    "mask has dtype int64": lambda: Chain().sample(ROW, np.ones(8, np.int64)),
    "token id 8 is out of range": lambda: used_chain().commit(8),
    "prompt: token id -1": lambda: Chain().start([-1]),
    "prompt has dtype float64": lambda: Chain().start([1.5]),
    "prompt holds 18446744073709551615": lambda: Chain().start(np.array([2**64 - 1], np.uint64)),
    "stages: .*top_q": lambda: Chain([{"type": "top_q"}]),
    "99": lambda: Chain([{"type": "suppress_tokens", "tokens": [99]}]).sample(ROW),
    "seed is -1": lambda: Chain(seed=-1),
    r"rows has shape \[1, 7\]": lambda: search().step(ROWS[:1, :7]),
    "end_tokens: token id 8": lambda: search(end_tokens=[8]),
    "early_stopping is 'always'": lambda: search(early_stopping="always"),
    "ids: token id 9": lambda: search().step_top([[1, 9]], [[0.0, 0.0]]),
    "an item of items: token id -1": lambda: ClosedSet(np.array([[1, -1]])),
    "sequence 1 of the closed set is empty": lambda: ClosedSet([[1], []]),
    "item 2 cannot be excluded": lambda: ClosedSet(IDS).without([2]),
    "an index is -1": lambda: ClosedSet(IDS).without([-1]),
    "indices has dtype bool": lambda: ClosedSet(IDS).without(np.array([True, False])),
    "all 2 items": lambda: ClosedSet(IDS).without(range(2)),
    "node 2 has parent -1": lambda: Draft([1, 2, 3], [-1, 0, -1]),
    "the draft has 3 nodes": lambda: verify(Draft([1, 2, 3]), ROWS),
    "draft: token id 8": lambda: verify(Draft([1, 8]), ROWS),
    "tokens: token id 8": lambda: DraftCache(vocab_size=8).insert([8]),
    "prediction_bytes": lambda: DraftCache(prediction_bytes=2**62),
    "not a child of node 0": lambda: DraftCache().recycler([1]).observe(Draft([1, 2]), [0], ROWS),
    "use DraftCache.recycler": lambda: DraftCache().drafter([1]).observe(Draft([1, 2]), [], ROWS),
    "the request has finished": lambda: finished_drafter().draft(4),
    'match_type is "DFS"': lambda: NgramCache(match_type="DFS"),
    "batch_tokens: token id -5": lambda: NgramCache().batch_put([[1, -5]]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_error_names_what_is_wrong(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()


def sizer_with_a_draft():
    sizer = DraftSizer()
    sizer.draft(DraftCache().drafter([1]))
    return sizer


def stepped_search(**options):
    return search(**options).step(ROWS[:1])


def used_cache(**settings):
    cache = NgramCache(**settings)
    cache.batch_put([[1, 2, 3, 1, 2, 4]])
    cache.synchronize()
    return cache.batch_get([[1, 2]])


def method(make, name):
    """Calls a method on a new object each time."""
    return lambda **arguments: getattr(make(), name)(**arguments)


def recycler():
    return DraftCache().recycler([1, 2, 1])


LIMITS = {"nodes": 4, "depth": 2, "branching": 2, "min_score": 0.1}
STAGES = [{"type": "top_k", "k": 4}]
GOOD_CALLS = {
    "Chain": (Chain, {"stages": STAGES, "seed": 1}),
    "sample": (method(Chain, "sample"), {"logits": ROW, "mask": ROW > 2}),
    "distribution": (method(Chain, "distribution"), {"logits": ROW, "mask": ROW > 2}),
    "start": (method(Chain, "start"), {"prompt": [1]}),
    "commit": (method(Chain, "commit"), {"token": 1}),
    "BeamSearch": (
        stepped_search,
        {"width": 2, "vocab_size": 8, "max_new_tokens": 3, "prompt": [1], "end_tokens": [0], "results": 1}
        | {"length_penalty": 1.0, "groups": 1, "diversity_penalty": 0.0, "temperature": 1.0, "seed": None}
        | {"require": None, "allowed": None, "processors": None, "warpers": None, "stop": None},
    ),
    "step": (method(search, "step"), {"rows": ROWS[:1]}),
    "step_top": (method(search, "step_top"), {"ids": [range(8)], "logits": ROWS[:1], "log_sum_exp": [9.0]}),
    "ClosedSet": (ClosedSet, {"items": IDS}),
    "without": (ClosedSet(IDS).without, {"indices": [1]}),
    "index": (ClosedSet(IDS).index, {"tokens": [1, 2]}),
    "Draft": (Draft, {"tokens": [1, 2], "parents": [-1, 0]}),
    "child": (Draft([1, 2]).child, {"node": 0, "token": 2}),
    "verify": (verify, {"draft": Draft([1, 7]), "rows": ROWS, "chain": None}),
    "verify_picks": (verify_picks, {"draft": Draft([1, 2]), "picks": [2, 3]}),
    "DraftCache": (
        lambda **options: DraftCache(**options).recycler([1]).observe(Draft([1, 2]), [], ROWS),
        {"vocab_size": 8, "max_bytes": 10**6},
    ),
    "insert": (method(DraftCache, "insert"), {"tokens": [1, 2], "prompt_len": 1}),
    "DraftCache.draft": (method(DraftCache, "draft"), {"context": [1]} | LIMITS),
    "Drafter.draft": (method(recycler, "draft"), LIMITS),
    "learn": (method(recycler, "learn"), {"draft": Draft([1, 2]), "accepted": [1], "ids": IDS, "logits": ROWS[:, :2]}),
    "observe": (method(recycler, "observe"), {"draft": Draft([1, 2]), "accepted": [1], "rows": ROWS}),
    "DraftSizer": (DraftSizer, {"max_size": 4}),
    "DraftSizer.observe": (method(sizer_with_a_draft, "observe"), {"seconds": 0.1, "tokens": [1], "draft_seconds": 0}),
    "Simulator": (Simulator, {"nextn": 2, "rates": [0.5], "seed": 1}),
    "speedups": (Simulator(2).speedups, {"draft_cost": 0.1, "verify_cost": 0.1}),
    "NgramCache": (
        used_cache,
        {"branch_length": 18, "min_match_window_size": 1, "max_match_window_size": 10, "min_bfs_breadth": 1}
        | {"max_bfs_breadth": 8, "draft_token_num": 8, "capacity": 1000},
    ),
    "NgramCache.batch_get": (method(NgramCache, "batch_get"), {"batch_tokens": [[1]]}),
    "NgramCorpus": (
        lambda **settings: NgramCorpus(**settings).batch_get(["a"], [[1, 2, 1]], [3]),
        {"max_trie_depth": 18, "max_bfs_breadth": 8, "draft_token_num": 8, "capacity": 1000},
    ),
    "batch_get": (method(NgramCorpus, "batch_get"), {"req_ids": ["a"], "batch_tokens": [[1]], "total_lens": [1]}),
    "DraftModel": (lambda **options: DraftModel(**options)([1, 2, 1]), {"num_pred_tokens": 4, "min_score": 0.1}),
}
NUMBERS = [-1, 0, 2**32 - 2, 2**32, 2**62, 2**200, 0.5, float("nan"), float("inf"), 1e300]
ODD_VALUES = [None, "a", b"a", {}, object(), [[1], [2, 3]], [[]], [[[]]], []]
ODD_VALUES += [*NUMBERS, *([number] * 2 for number in NUMBERS), *([[number] * 2] * 2 for number in NUMBERS)]
ODD_VALUES += [
    np.full(shape, fill, np.float32) for shape in [0, 8, (0, 8), (2, 0), (1, 8), (2, 8)] for fill in NUMBERS[-3:-1]
]


@pytest.mark.parametrize("name", GOOD_CALLS)
def test_no_odd_argument_panics(name):
    call, arguments = GOOD_CALLS[name]
    call(**arguments)
    for key in arguments:
        for value in ODD_VALUES:
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                call(**arguments | {key: value})


@pytest.mark.parametrize("name", GOOD_CALLS)
def test_numpy_numbers_are_numbers(name):
    call, arguments = GOOD_CALLS[name]
    kinds = {int: np.int32, float: np.float32}
    call(**{key: kinds.get(type(value), lambda same: same)(value) for key, value in arguments.items()})
