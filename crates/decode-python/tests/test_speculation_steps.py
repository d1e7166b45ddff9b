import numpy as np
import pytest
from decode_llm import Chain, Draft, DraftCache, Drafter, DraftSizer, Simulator, verify, verify_picks

# A model whose logits depend on the last token alone.
TABLE = np.random.default_rng(0).normal(scale=4, size=(50, 50)).astype(np.float32)
STAGES = [{"type": "presence_penalty", "penalty": 0.5}, {"type": "temp", "t": 0.5}]
PROMPT, LENGTH = [3, 1, 4], 200


def chain():
    started = Chain(STAGES, seed=5)
    started.start(PROMPT)
    return started


def plain():
    sampler, tokens = chain(), list(PROMPT)
    for _ in range(LENGTH):
        tokens.append(sampler.sample(TABLE[tokens[-1]]))
        sampler.commit(tokens[-1])
    return tokens[len(PROMPT) :]


def speculate(drafter, learn=None):
    """The tokens, and the number of steps that made them."""
    sampler, tokens, steps = chain(), [], 0
    while len(tokens) < LENGTH:
        draft = drafter.draft(8)
        rows = TABLE[draft.tokens]
        verdict = verify(draft, rows, sampler)
        if learn:
            learn(drafter, draft, verdict.accepted, rows)
        drafter.extend(verdict.tokens)
        tokens += verdict.tokens
        steps += 1
    drafter.finish()
    return tokens[:LENGTH], steps


def learn_from_lists(drafter, draft, accepted, rows):
    ids = np.argsort(-rows, axis=1)[:, : Drafter.TOKENS_PER_ROW]
    drafter.learn(draft, accepted, ids, np.take_along_axis(rows, ids, axis=1))


def test_speculation_gives_the_tokens_of_plain_sampling_in_fewer_steps():
    tokens, ngram_steps = speculate(DraftCache().drafter(PROMPT))
    assert tokens == plain() and ngram_steps < 0.7 * LENGTH
    from_rows = speculate(DraftCache(vocab_size=50).recycler(PROMPT), Drafter.observe)
    assert from_rows == speculate(DraftCache(vocab_size=50).recycler(PROMPT), learn_from_lists)
    assert from_rows[0] == plain() and from_rows[1] < ngram_steps


def test_a_draft_describes_its_tree():
    draft = Draft([9, 1, 2, 3], [-1, 0, 0, 2])
    assert draft.depths.tolist() == [0, 1, 1, 2]
    assert draft.mask().astype(int).tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1]]
    assert (draft.child(2, 3), draft.child(1, 3)) == (3, None)
    assert Draft([9, 1, 2]).parents.tolist() == [-1, 0, 1]


def test_each_verifier_follows_the_picked_path():
    draft, picks, asked = Draft([9, 1, 2, 3], [-1, 0, 0, 2]), [2, 7, 3, 8], []

    def ask(node):
        asked.append(node)
        return picks[node]

    rows = np.eye(10, dtype=np.float32)[picks]
    for verdict in [verify(draft, rows), verify_picks(draft, picks), verify_picks(draft, ask)]:
        assert (verdict.tokens, verdict.accepted) == ([2, 3, 8], [2, 3])
    assert asked == [0, 2, 3]
    with pytest.raises(ZeroDivisionError):
        verify_picks(draft, lambda _: 1 // 0)


def continuation(cache, context):
    return cache.draft(context, 3, branching=1).tokens[1:].tolist()


def test_a_finished_request_is_stored_in_its_scope_alone():
    cache = DraftCache()
    drafter = cache.scope("a").drafter([1, 2])
    drafter.extend([3, 4, 5])
    drafter.finish()
    assert continuation(cache.scope("a"), [1, 2]) == [3, 4, 5]
    assert continuation(cache.scope("b"), [1, 2]) == continuation(cache, [1, 2]) == []


def test_a_file_keeps_what_each_cache_added(tmp_path):
    path, first, second = tmp_path / "drafts.ngram", DraftCache(), DraftCache()
    first.insert([1, 2, 3, 4, 5])
    first.save(path, 2**64 - 1)
    second.insert([6, 7, 8, 9, 10])
    second.update(path, 2**64 - 1)
    loaded = DraftCache.load(path, 2**64 - 1)
    assert (continuation(loaded, [1, 2]), continuation(loaded, [6, 7])) == ([3, 4, 5], [8, 9, 10])
    assert (loaded.sequences, loaded.tokens) == (2, 10)
    with pytest.raises(ValueError, match="tokenizer"):
        DraftCache.load(path, 1)
    with pytest.raises(FileNotFoundError, match="absent"):
        DraftCache.load(tmp_path / "absent", 1)


def test_the_sizer_takes_more_guesses_where_they_cost_less():
    def guesses(seconds_per_node):
        sizer, drafter, sizes = DraftSizer(), DraftCache().drafter(PROMPT), []
        for _ in range(100):
            draft = sizer.draft(drafter)
            tokens = verify(draft, TABLE[draft.tokens]).tokens
            sizer.observe(0.01 + seconds_per_node * len(draft), tokens)
            drafter.extend(tokens)
            sizes.append(len(draft) - 1)
        return sum(sizes)

    assert guesses(1e-5) > 2 * guesses(1.0)


def test_the_simulator_draws_its_expected_tokens_per_step():
    simulator = Simulator(2, [0.8, 0.5], seed=1)
    assert simulator.rates == Simulator(2, "0.8,0.5").rates == [0.8, 0.5]
    assert simulator.expected_tokens_per_step == pytest.approx(1 + 0.8 + 0.8 * 0.5)
    assert np.mean([simulator.step() for _ in range(5000)]) == pytest.approx(2.2, abs=0.05)
    assert {simulator.step(remaining=1) for _ in range(20)} == {1}
    assert simulator.speedups(0.1, 0.0) == pytest.approx([1.8 / 1.1, 2.2 / 1.2])
    assert simulator.best_nextn(0.1, 0.0) == 2
