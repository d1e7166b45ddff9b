"""`generate` itself is the oracle of speculation: the tokens must be equal, and the logits behind them close."""

from decode_llm.transformers import Speculation
from tiny_models import torch

ENDLESS = {"max_new_tokens": 40, "eos_token_id": None}


def check(model, inputs, speculation=None, **options):
    """Runs twice, as the second time guesses are right far into the tree. Returns the report of that run."""
    speculation = speculation or Speculation(draft_size=12)
    options = {"max_new_tokens": 40, "return_dict_in_generate": True, "output_logits": True, **inputs, **options}
    torch.manual_seed(1)
    expected = model.generate(**options, output_scores=True)
    for _ in range(2):
        torch.manual_seed(1)
        actual = model.generate(**options, output_scores=True, custom_generate=speculation)
        assert actual.sequences.tolist() == expected.sequences.tolist()
        torch.testing.assert_close(actual.logits, expected.logits, atol=2e-4, rtol=0)
        torch.testing.assert_close(actual.scores, expected.scores, atol=1e-3, rtol=0)
    return speculation.last_report
