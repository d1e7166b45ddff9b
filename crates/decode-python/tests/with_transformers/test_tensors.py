"""Torch's tensors work wherever numpy's arrays do."""

import pytest
from decode_llm import BeamSearch, Chain, ClosedSet, Draft, DraftCache, verify
from tiny_models import torch


def uses_of(rows):
    search = BeamSearch(2, vocab_size=8, max_new_tokens=3)
    drafter, draft = DraftCache().recycler(torch.tensor([1])), Draft(torch.tensor([1, 2]))
    drafter.observe(draft, [], rows)
    return [
        Chain(seed=1).distribution(rows[0], torch.arange(8) > 2)[1].tolist(),
        search.step(rows[:1])[1].tolist(),
        search.step(list(rows))[1].tolist(),
        verify(draft, rows).tokens,
        drafter.draft(torch.tensor(4)).tokens.tolist(),
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn])
def test_rows_of_any_narrow_type_give_what_their_values_give(dtype):
    rows = torch.randn(2, 8, generator=torch.Generator().manual_seed(0)).to(dtype)
    assert uses_of(rows.clone().requires_grad_()) == uses_of(rows.float().numpy())


def test_a_closed_set_takes_tensors():
    items = ClosedSet(torch.tensor([[4, 5], [4, 6], [4, 5]])).without(torch.tensor([0]))
    assert (items.index(torch.tensor([4, 5])), items[torch.tensor(1)]) == (2, [4, 6])
