"""Sampling, beam search and speculative decoding for language models, on numpy arrays."""

from decode_llm._native import (
    BeamResult,
    BeamSearch,
    Chain,
    ClosedSet,
    Draft,
    DraftCache,
    Drafter,
    DraftSizer,
    Engine,
    Event,
    Simulator,
    Stream,
    Verdict,
    __version__,
    verify,
    verify_picks,
)

__all__ = [
    "BeamResult",
    "BeamSearch",
    "Chain",
    "ClosedSet",
    "Draft",
    "DraftCache",
    "DraftSizer",
    "Drafter",
    "Engine",
    "Event",
    "Simulator",
    "Stream",
    "Verdict",
    "__version__",
    "verify",
    "verify_picks",
]
