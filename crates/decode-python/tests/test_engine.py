import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decode_llm import DraftCache, Engine

REQUEST = {"prompt": "The river runs", "max_new_tokens": 24, "eos_token_id": [], "temperature": 1.5, "seed": 3}


@pytest.fixture(scope="module")
def engine(tiny_llama):
    return Engine(tiny_llama, threads=1)


def tokens_of(answer):
    return [sequence["token_ids"] for sequence in answer["sequences"]]


def test_answers_are_those_of_transformers(engine, vectors):
    cases = [case for case in vectors("xtask/tests/data/tiny/expected.json")["cases"] if case["model"] == "llama"]
    assert len(cases) == 6
    for case in cases:
        keys = case["options"] | {"eos_token_id": case["options"]["eos_token_id"] or []}
        del keys["pad_token_id"]
        answer = engine.generate(prompt_ids=np.array(case["prompt_ids"]), id=case["name"], **keys)
        assert (answer["id"], tokens_of(answer)) == (case["name"], case["expect"]["sequences"])


def test_events_add_up_to_the_answer(engine):
    events = list(engine.stream(**REQUEST, top_logprobs=2))
    assert len(events) > 1 and all(event.answer is None for event in events[:-1])
    [sequence] = events[-1].answer["sequences"]
    assert "".join(event.text for event in events) == sequence["text"]
    assert [token for event in events for token in event.tokens] == sequence["token_ids"]
    assert [value for event in events for value in event.logprobs] == pytest.approx(sequence["token_logprobs"])
    assert [len(best) for event in events for best in event.top_logprobs] == [2] * 24
    assert tokens_of(engine.generate(**REQUEST)) == [sequence["token_ids"]]


def test_a_cancelled_stream_ends_with_its_answer_so_far(engine):
    stream = engine.stream(**REQUEST, draft="none")
    first = next(stream)
    stream.cancel()
    [sequence] = list(stream)[-1].answer["sequences"]
    assert sequence["finish_reason"] == "cancelled"
    assert sequence["token_ids"][: len(first.tokens)] == first.tokens and len(sequence["token_ids"]) < 24


def test_threads_and_abandoned_streams_change_no_answer(engine):
    def answer(seed):
        next(engine.stream(**REQUEST))
        return tokens_of(engine.generate(**REQUEST | {"seed": seed}))

    alone = [tokens_of(engine.generate(**REQUEST | {"seed": seed})) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, range(8))) == alone


def test_an_engine_fills_the_draft_cache_that_it_is_given(tiny_llama):
    cache = DraftCache()
    Engine(tiny_llama, threads=1, draft_cache=cache).generate(**REQUEST)
    assert cache.sequences == 1


def test_ctrl_c_interrupts_a_long_answer_and_the_engine_carries_on(engine):
    expected = tokens_of(engine.generate(**REQUEST))
    # The timer needs the GIL to fire. Left alone, the request would run until its time is up.
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    started, limit = time.monotonic(), 30
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            engine.generate(**REQUEST | {"max_new_tokens": 500, "num_return_sequences": 1024, "max_time": limit})
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - started < limit
    assert tokens_of(engine.generate(**REQUEST)) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt": "a", "temprature": 1}, "temprature"),
        ({"prompt": "a", "temperature": float("nan")}, "temperature"),
        ({"prompt": "a", "stop": {"a"}}, "stop"),
        ({"prompt": "\ud800"}, "surrogate|escape"),
        ({"prompt_ids": [384]}, "384"),
        ({}, "prompt"),
    ],
)
def test_a_bad_request_is_refused_before_its_first_event(engine, keys, message):
    with pytest.raises((ValueError, TypeError), match=message):
        engine.stream(**keys)


def test_a_bad_model_or_option_is_named(tiny_llama, tmp_path):
    with pytest.raises(OSError, match="config.json"):
        Engine(tmp_path)
    for option, value in [("quantize", "q3"), ("cache_type", "i8"), ("threads", 0), ("batch_size", -1)]:
        with pytest.raises(ValueError, match=option):
            Engine(tiny_llama, **{option: value})
