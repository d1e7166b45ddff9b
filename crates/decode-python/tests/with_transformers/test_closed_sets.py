"""The oracle is `generate` with a `prefix_allowed_tokens_fn` that scans the items."""

import pytest
from decode_llm import ClosedSet
from decode_llm.transformers import beam_search
from tiny_models import END, VOCAB, causal, encoder_decoder, prompts, torch

OPTIONS = {"num_beams": 4, "num_return_sequences": 4, "return_dict_in_generate": True, "output_scores": True}


def catalogue(lengths):
    tokens = torch.randint(3, 12, (120, 4), generator=torch.Generator().manual_seed(0)).tolist()
    return [item[: lengths[index % len(lengths)]] for index, item in enumerate(tokens)]


@pytest.mark.parametrize("build", [causal, encoder_decoder])
@pytest.mark.parametrize(
    ("lengths", "options"),
    [
        ([3], {"max_new_tokens": 3}),
        ([2, 3, 4], {"max_new_tokens": 5}),
        ([2, 3, 4], {"max_new_tokens": 5, "repetition_penalty": 1.5, "renormalize_logits": True}),
    ],
)
def test_each_prompt_gets_the_best_items_that_it_has_not_seen(build, lengths, options):
    model, items, inputs = build(), catalogue(lengths), prompts(3, 8)
    start = 1 if model.config.is_encoder_decoder else 8
    whole = ClosedSet(items)
    first = model.generate(**inputs, **OPTIONS, **options, allowed=whole, custom_generate=beam_search)
    seen = first.item_indices.view(2, 4)[:, :3]

    def scan(prompt, ids):
        tail, left_out = ids[start:].tolist(), seen[prompt].tolist()
        kept = [[*item, END] for index, item in enumerate(items) if index not in left_out]
        return [item[len(tail)] for item in kept if item[: len(tail)] == tail and item != tail] or [END]

    expected = model.generate(**inputs, **OPTIONS, **options, prefix_allowed_tokens_fn=scan)
    allowed = [whole.without(own) for own in seen]
    actual = model.generate(**inputs, **OPTIONS, **options, allowed=allowed, custom_generate=beam_search)
    assert actual.sequences.tolist() == expected.sequences.tolist() != first.sequences.tolist()
    torch.testing.assert_close(actual.sequences_scores, expected.sequences_scores, atol=1e-4, rtol=1e-4)
    unscored = OPTIONS | options | {"output_scores": False, "allowed": allowed, "custom_generate": beam_search}
    assert model.generate(**inputs, **unscored).beam_indices.tolist() == actual.beam_indices.tolist()
    for row, index in enumerate(actual.item_indices.tolist()):
        assert index not in seen[row // 4]
        assert items[index] == [token for token in actual.sequences[row, start:].tolist() if token > END]


def test_items_may_be_listed_with_their_end_token():
    items, options = catalogue([2, 3]), {"max_new_tokens": 4, "custom_generate": beam_search, **OPTIONS, **prompts(5)}
    bare = causal().generate(**options, allowed=items)
    ended = causal().generate(**options, allowed=ClosedSet([*item, END] for item in items))
    assert ended.sequences.tolist() == bare.sequences.tolist()
    assert ended.item_indices.tolist() == bare.item_indices.tolist()


def test_a_place_with_no_item_has_index_minus_one():
    options = {"custom_generate": beam_search, "allowed": ClosedSet([[VOCAB - 1, 4]]), **OPTIONS, **prompts(5)}
    assert causal().generate(**options, max_new_tokens=3).item_indices.tolist() == [0, -1, -1, -1]
    with pytest.warns(UserWarning, match="no sequence for prompt 0 is a whole item"):
        assert causal().generate(**options, max_new_tokens=1).item_indices.tolist() == [-1] * 4
