import pickle

import numpy as np
import pytest
from decode_llm import ContextOverflowError, DraftCache, Engine, _engine
from requests_of_tests import REQUEST, tokens_of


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
    assert all(event.answer is None for event in events[:-1])
    [sequence] = events[-1].answer["sequences"]
    assert "".join(event.text for event in events) == sequence["text"]
    assert [token for event in events for token in event.tokens] == sequence["token_ids"]
    assert [value for event in events for value in event.logprobs] == pytest.approx(sequence["token_logprobs"])
    assert [len(best) for event in events for best in event.top_logprobs] == [2] * 24
    assert tokens_of(engine.generate(**REQUEST)) == [sequence["token_ids"]]


def test_deltas_add_up_to_every_sequence(engine):
    events = list(engine.stream(**REQUEST, num_return_sequences=3))
    for index, sequence in enumerate(events[-1].answer["sequences"]):
        deltas = [delta for event in events for delta in event.deltas if delta.index == index]
        assert "".join(delta.text for delta in deltas) == sequence["text"]
        assert [token for delta in deltas for token in delta.tokens] == sequence["token_ids"]
        assert [delta.finish_reason for delta in deltas] == [None] * (len(deltas) - 1) + ["length"]


def test_a_list_is_answered_in_order_with_the_keys_as_defaults(engine, monkeypatch):
    monkeypatch.setattr(_engine, "_IN_FLIGHT", 2)
    requests = [{"seed": seed, "max_new_tokens": 12 - seed} for seed in range(7)]
    alone = [tokens_of(engine.generate(**REQUEST | request)) for request in requests]
    assert list(map(tokens_of, engine.generate(iter(requests), **REQUEST))) == alone
    assert engine.generate([]) == []
    # A key wins over the defaults that it contradicts.
    [greedy] = engine.generate([{"do_sample": False}], **REQUEST)
    assert tokens_of(greedy) == tokens_of(engine.generate(**REQUEST | {"temperature": None}))


def test_a_failure_in_a_list_names_its_place_and_can_be_returned(engine):
    requests = [{}, {"prompt_ids": [5] * 600}, {"top_q": 1}, {"seed": 4}]
    with pytest.raises(ValueError, match=r'^requests\[2\]: unknown key "top_q"'):
        engine.generate(requests, **REQUEST)
    first, too_long, misspelt, last = engine.generate(requests, return_exceptions=True, **REQUEST)
    assert (too_long.tokens, str(too_long).split(":")[0], str(misspelt).count("requests[2]")) == (600, "requests[1]", 1)
    assert [tokens_of(first), tokens_of(last)] == list(map(tokens_of, engine.generate([{}, {"seed": 4}], **REQUEST)))


@pytest.mark.parametrize("requests", ["The river", {"prompt": "The river"}, ["The river"]])
def test_only_a_list_of_dicts_is_a_list_of_requests(engine, requests):
    with pytest.raises(TypeError, match="dict"):
        engine.generate(requests)


def test_an_overflow_has_both_numbers_and_names_the_callers_setting(engine, tiny_llama):
    with pytest.raises(ContextOverflowError) as caught:
        engine.generate(prompt_ids=[5] * 600)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.tokens, error.context, engine.context) == (600, 512, 512)
    assert isinstance(error, ValueError) and str(error).startswith("prompt_ids: 600 tokens")

    with Engine(tiny_llama, threads=1, context=np.int64(64)) as small:
        with pytest.raises(ContextOverflowError, match="raise context$") as caught:
            small.stream(prompt_ids=[5] * 100)
        assert (caught.value.tokens, caught.value.context, small.context) == (100, 64, 64)
    with pytest.raises(ValueError, match="load one with draft_model$"):
        engine.generate(**REQUEST, draft="model")


def test_text_and_tokens_are_those_of_a_request(engine):
    tokens, answer = engine.tokenize(REQUEST["prompt"]), engine.generate(**REQUEST)
    assert tokens == engine.prompt_tokens(**REQUEST) and len(tokens) == answer["stats"]["prompt_tokens"]
    assert engine.detokenize(np.array(tokens)) == REQUEST["prompt"]
    assert engine.detokenize(answer["sequences"][0]["token_ids"]) == answer["sequences"][0]["text"]
    end = engine.detokenize([1], skip_special_tokens=False)
    assert (engine.detokenize([1]), engine.tokenize(end, add_special_tokens=False)) == ("", [1])
    assert len(engine.tokenize("a " * 20_000)) >= 20_000 > engine.context
    with pytest.raises(ValueError, match="384"):
        engine.detokenize([384])


def test_an_engine_fills_the_draft_cache_that_it_is_given(tiny_llama):
    cache = DraftCache()
    Engine(tiny_llama, threads=1, draft_cache=cache).generate(**REQUEST)
    assert cache.sequences == 1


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
        with pytest.raises(ValueError, match=f"^{option}"):
            Engine(tiny_llama, **{option: value})
    for option, value in [("revision", "main"), ("draft_model", tmp_path)]:
        with pytest.raises((ValueError, OSError), match=f"^{option}"):
            Engine(tiny_llama, **{option: value})
