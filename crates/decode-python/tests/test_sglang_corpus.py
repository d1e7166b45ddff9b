"""`NgramCorpus` on its own, with the calls that SGLang's worker makes."""

import numpy as np
import pytest
from decode_llm.sglang import NgramCorpus

WINDOW = 18
TEXT = list(range(100, 160))


def step(corpus, **requests):
    """Each request's longest path of guesses."""
    windows, slots = [tokens[-WINDOW:] for tokens in requests.values()], corpus.draft_token_num
    tokens, masks = corpus.batch_get(list(requests), windows, [len(tokens) for tokens in requests.values()])
    corpus.batch_put(windows)
    drafts = zip(tokens.reshape(-1, slots), masks.reshape(-1, slots, slots), strict=True)
    return [max(corpus.leaf_paths_from_mask(*draft), key=len)[1:] for draft in drafts]


def test_each_request_finds_its_own_prompt():
    corpus, other = NgramCorpus(draft_token_num=3), [100, 101, *range(200, 240)]
    corpus.batch_put([[*TEXT, 100]])
    corpus.batch_put([[*other, 100]])
    assert step(corpus, b=[*other, 100, 101], a=[*TEXT, 100, 101]) == [[200, 201], [102, 103]]


def test_a_request_is_rebuilt_from_its_windows_and_outlives_its_end():
    corpus = NgramCorpus(draft_token_num=4)
    corpus.batch_put([TEXT[:5]])
    for length in [6, 7, 11, 29, 29, 45, 60]:
        step(corpus, a=TEXT[:length])
    corpus.erase_match_state({"a", "never seen"})
    for end in range(6, 57):
        assert step(corpus, **{f"b{end}": TEXT[end - 6 : end]}) == [TEXT[end : end + 3]]
    corpus.reset()
    assert step(corpus, c=TEXT[:6]) == [[0]]


def test_an_id_that_is_used_again_starts_a_new_request():
    corpus = NgramCorpus(draft_token_num=3)
    step(corpus, a=TEXT[:10])
    assert step(corpus, a=[7, *TEXT[:3]]) == [TEXT[3:5]]


def test_the_order_of_departed_ids_changes_no_draft():
    def guesses(order):
        corpus = NgramCorpus(draft_token_num=2)
        step(corpus, a=[1, 2, 3, 4], b=[1, 2, 3, 5])
        corpus.erase_match_state(order)
        return step(corpus, c=[1, 2, 3])

    assert guesses(["a", "b"]) == guesses(["b", "a"]) != [[0]]


@pytest.mark.parametrize("breadth", [1, 3])
def test_a_draft_is_a_full_tree_with_parents_first(breadth):
    corpus, text = NgramCorpus(draft_token_num=12, max_bfs_breadth=breadth), [1, 2, 1, 3, 1, 4, 1]
    tokens, masks = corpus.batch_get(["a", "b"], [text, [9]], [7, 1])
    assert (tokens.dtype, masks.dtype) == (np.int64, np.int64) and tokens[::12].tolist() == [1, 9]
    for mask in masks.reshape(2, 12, 12):
        assert np.array_equal(mask, np.tril(mask)) and mask[:, 0].all() and mask.diagonal().all()
        assert np.array_equal(mask @ mask > 0, mask)
        # With a breadth of 1 SGLang verifies a chain, and reads no mask.
        assert breadth > 1 or np.array_equal(mask, np.tri(12))


@pytest.mark.parametrize(
    ("option", "value"),
    [("min_bfs_breadth", 2), ("external_sam_budget", 4), ("match_type", "DFS"), ("draft_token_num", 2000)],
)
def test_an_unsupported_option_is_refused_by_name(option, value):
    with pytest.raises(ValueError, match=option):
        NgramCorpus(**{option: value})


def test_an_external_corpus_is_refused():
    with pytest.raises(NotImplementedError, match="external corpora"):
        NgramCorpus().load_external_corpus_named("docs", [[1, 2]])
