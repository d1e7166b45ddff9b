import numpy as np
import pytest
from decode_llm import BeamSearch, ClosedSet


def mix(x):
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def hash_row(tokens, seed=1, vocab_size=24, scale=1, bias=()):
    """The logits of `decode_core::testing::HashLogits`, for which transformers' answers were recorded."""
    state = mix(np.array([seed], np.uint64))
    for token in tokens:
        state = mix(state ^ np.uint64(token))
    row = ((mix(mix(state) ^ np.arange(vocab_size, dtype=np.uint64)) >> np.uint64(44)) / 131072 - 4) * scale
    for token, value in bias:
        row[token] += value
    return row.astype(np.float32)


def whole_rows(search, rows):
    return search.step(rows)


def best_of_rows(search, rows):
    best = np.argsort(-rows, axis=1)[:, : search.top_count]
    ids = np.hstack([best, np.tile(search.required_tokens, (len(rows), 1))])
    return search.step_top(ids, np.take_along_axis(rows, ids, axis=1), np.log(np.exp(rows).sum(axis=1)))


def run(search, step=whole_rows, prompt=(), **model):
    beams = [list(prompt)]
    while not search.is_finished:
        parents, tokens = step(search, np.stack([hash_row(beam, **model) for beam in beams]))
        beams = [[*beams[parent], token] for parent, token in zip(parents, tokens, strict=True)]
    return search.results()


def small_search(**options):
    return BeamSearch(3, vocab_size=24, max_new_tokens=6, end_tokens=[0], **options)


def processors(options):
    end_tokens = options["eos_token_id"] or []
    stages = {
        "repetition_penalty": {"type": "repetition_penalty", "penalty": options["repetition_penalty"]},
        "no_repeat_ngram_size": {"type": "no_repeat_ngram", "n": options["no_repeat_ngram_size"]},
        "bad_words_ids": {"type": "bad_words", "words": options["bad_words_ids"], "end_tokens": end_tokens},
        "min_new_tokens": {"type": "min_new_tokens", "n": options["min_new_tokens"], "end_tokens": end_tokens},
    }
    return [stage for key, stage in stages.items() if options[key]]


def test_beams_are_those_of_transformers(vectors):
    # Forced words, and two faults of transformers 4.55, give other answers on purpose.
    cases = [case for case in vectors("xtask/tests/data/beam.json")["cases"] if not {"compare", "quirks"} & set(case)]
    cases = [case for case in cases if case["options"]["num_beams"] > 1]
    assert len(cases) > 90
    for case in cases:
        options = case["options"]
        search = BeamSearch(
            options["num_beams"],
            vocab_size=case["hash"]["vocab_size"],
            max_new_tokens=options["max_new_tokens"],
            prompt=case["prompt_ids"],
            end_tokens=options["eos_token_id"],
            results=options["num_return_sequences"],
            length_penalty=options["length_penalty"],
            early_stopping=options["early_stopping"],
            groups=options["num_beam_groups"],
            diversity_penalty=options["diversity_penalty"],
            processors=processors(options),
        )
        results = run(search, prompt=case["prompt_ids"], **case["hash"])
        assert [result.tokens for result in results] == case["expect"]["sequences"], case["name"]
        assert [result.score for result in results] == pytest.approx(case["expect"]["scores"], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    "options", [{"results": 3}, {"groups": 3, "diversity_penalty": 2.0, "results": 3}, {"require": [[[5, 6]], [[9]]]}]
)
def test_the_best_of_each_row_give_what_whole_rows_give(options):
    for seed in range(10):
        expected, actual = (run(small_search(**options), step, seed=seed) for step in (whole_rows, best_of_rows))
        assert [result.tokens for result in actual] == [result.tokens for result in expected]


def test_one_alternative_of_a_required_phrase_appears():
    [result] = run(small_search(require=[[[5, 6], [7, 8]]]))
    assert {(5, 6), (7, 8)} & set(zip(result.tokens, result.tokens[1:], strict=False))
    assert not result.constraint_unmet


def test_only_allowed_sequences_are_generated():
    results = run(small_search(allowed=[[4, 5], [4, 6, 7]], results=2))
    assert sorted(result.tokens for result in results) == [[4, 5, 0], [4, 6, 7, 0]]


def allowed_of_rows(search, rows):
    ids = search.allowed_tokens
    return search.step_top(ids, np.take_along_axis(rows, ids, axis=1), np.log(np.exp(rows).sum(axis=1)))


@pytest.mark.parametrize("step", [whole_rows, best_of_rows, allowed_of_rows])
def test_an_allowed_token_counts_wherever_it_ranks(step):
    search = BeamSearch(2, vocab_size=6, max_new_tokens=1, allowed=[[1], [4], [5]], results=2)
    step(search, np.array([[0, 5, 4, 3, 2, 1]], np.float32))
    assert [(result.tokens, result.item_index) for result in search.results()] == [([1], 0), ([4], 1)]


@pytest.mark.parametrize("step", [whole_rows, allowed_of_rows])
def test_one_set_serves_searches_with_exclusions_of_their_own(step):
    items = ClosedSet(np.array([[first, second] for first in (4, 5, 6) for second in (7, 8)]))

    def best(allowed):
        search = BeamSearch(6, vocab_size=24, max_new_tokens=3, end_tokens=[0], results=6, allowed=allowed)
        results = run(search, step)
        assert all(result.tokens == [*items[result.item_index], 0] for result in results)
        return [result.item_index for result in results]

    ranking = best(items)
    assert sorted(ranking) == list(range(6))
    for excluded in ([], ranking[:1], [0, 1], ranking[1:]):
        assert best(items.without(excluded)) == [index for index in ranking if index not in excluded]
    assert best(items) == ranking


def test_items_may_end_in_the_end_token():
    results = run(small_search(allowed=[[4, 5, 0], [4, 6]], results=2))
    assert sorted((result.tokens, result.item_index) for result in results) == [([4, 5, 0], 0), ([4, 6, 0], 1)]


def test_an_item_that_begins_another_needs_an_end_token():
    allowed = [[1, 2], [1, 2, 3]]
    assert sorted(result.item_index for result in run(small_search(allowed=allowed, results=2))) == [0, 1]
    with pytest.raises(ValueError, match="end token"):
        BeamSearch(2, vocab_size=24, max_new_tokens=6, allowed=allowed)


def test_an_error_leaves_the_search_as_it_was():
    failures = []

    def stop(tokens):
        if failures:
            raise failures.pop()
        return len(tokens) == 3

    def after_two_errors(search, rows):
        failures.append(KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            search.step(rows)
        with pytest.raises(ValueError):
            search.step(np.full_like(rows, np.nan))
        return search.step(rows)

    def search():
        return BeamSearch(3, vocab_size=24, max_new_tokens=6, results=3, stop=stop)

    expected = [(result.tokens, result.score) for result in run(search())]
    assert [(result.tokens, result.score) for result in run(search(), after_two_errors)] == expected


def test_a_seed_samples_beams():
    warpers = [{"type": "top_k", "k": 12}]
    answers = [run(small_search(seed=seed, warpers=warpers))[0].tokens for seed in [1, 1, 2, 3, 4]]
    assert answers[0] == answers[1] and len({tuple(answer) for answer in answers}) > 1


def test_stop_ends_a_beam_and_its_exception_comes_through():
    [result] = run(small_search(stop=lambda tokens: len(tokens) == 2))
    assert (len(result.tokens), result.finish_reason) == (2, "stop")
    with pytest.raises(ZeroDivisionError):
        run(small_search(stop=lambda _: 1 / 0))


def test_cancel_keeps_the_live_beams():
    search = small_search()
    _, tokens = search.step(hash_row([], bias=[(0, -20)])[None])
    search.cancel()
    assert search.is_finished
    assert [(result.tokens, result.finish_reason) for result in search.results()] == [([tokens[0]], "cancelled")]
