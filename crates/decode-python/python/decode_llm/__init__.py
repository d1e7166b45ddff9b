"""An engine for language models, and its sampling, beam search and speculative decoding as steps on numpy arrays."""

from decode_llm._answers import Answer, AnswerSequence, Message, Stats, ToolCall
from decode_llm._engine import Engine
from decode_llm._errors import ContextOverflowError
from decode_llm._native import (
    BeamResult,
    BeamSearch,
    CallDelta,
    Chain,
    ClosedSet,
    Delta,
    Draft,
    DraftCache,
    Drafter,
    DraftSizer,
    Event,
    Simulator,
    Verdict,
    __version__,
    verify,
    verify_picks,
)
from decode_llm._requests import Request
from decode_llm._stream import Stream

__all__ = [
    "Answer",
    "AnswerSequence",
    "BeamResult",
    "BeamSearch",
    "CallDelta",
    "Chain",
    "ClosedSet",
    "ContextOverflowError",
    "Delta",
    "Draft",
    "DraftCache",
    "DraftSizer",
    "Drafter",
    "Engine",
    "Event",
    "Message",
    "Request",
    "Simulator",
    "Stats",
    "Stream",
    "ToolCall",
    "Verdict",
    "__version__",
    "verify",
    "verify_picks",
]
