"""Whisper calls `generate` in a loop of its own, and changes the options as it goes."""

import pytest
from decode_llm.transformers import beam_search
from tiny_models import torch, whisper

# No random model is this sure of its tokens, so every segment falls back.
FALLBACK = {"temperature": (0.0, 0.2), "logprob_threshold": -0.01}


def transcribe(method, **options):
    model = whisper()
    audio = {"input_features": torch.randn(2, 8, 40), "attention_mask": torch.ones(2, 40, dtype=torch.long)}
    return model.generate(**audio, num_beams=4, max_new_tokens=8, **options, custom_generate=method)


@pytest.mark.parametrize("options", [{}, FALLBACK])
def test_beams_give_the_tokens_of_generate(options):
    assert transcribe(beam_search, **options).tolist() == transcribe(None, **options).tolist()


def test_diverse_beams_can_fall_back_too():
    diverse = transcribe(beam_search, num_beam_groups=2, diversity_penalty=1.0, **FALLBACK)
    assert diverse.tolist() == transcribe(None, **FALLBACK).tolist() != transcribe(None).tolist()


@pytest.mark.parametrize("options", [{}, FALLBACK])
def test_token_timestamps_are_those_of_generate(options):
    actual, expected = (transcribe(method, return_token_timestamps=True, **options) for method in (beam_search, None))
    for key in ("sequences", "token_timestamps"):
        assert actual[key].tolist() == expected[key].tolist()


def test_token_timestamps_do_not_drop_forced_words():
    with pytest.raises(ValueError, match="`force_words_ids` with `return_token_timestamps`"):
        transcribe(beam_search, return_token_timestamps=True, force_words_ids=[[7]])
