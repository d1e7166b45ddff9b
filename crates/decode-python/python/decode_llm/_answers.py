"""The fields of an answer, which `docs/requests.md` explains. Python 3.10 needs two classes to make some optional."""

from typing import Any, Literal, TypeAlias, TypedDict

FinishReason: TypeAlias = Literal["eos", "stop", "length", "time", "cancelled"]


class _Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    """A call of a tool, in OpenAI's shape. Its `arguments` are JSON text."""

    id: str
    type: Literal["function"]
    function: _Function


class _Message(TypedDict):
    role: Literal["assistant"]
    content: str | None


class Message(_Message, total=False):
    """A chat's answer in OpenAI's shape. It can be appended to `messages` as it is."""

    reasoning_content: str
    tool_calls: list[ToolCall]


class _Sequence(TypedDict):
    token_ids: list[int]
    text: str
    score: float
    token_logprobs: list[float]
    finish_reason: FinishReason


class AnswerSequence(_Sequence, total=False):
    """One generated sequence. `top_logprobs` has pairs `[id, logprob]` for each token."""

    message: Message
    probability: float
    constraint_unmet: bool
    unfinished_call: bool
    stop_string: str
    top_logprobs: list[list[list[Any]]]


class _Stats(TypedDict):
    prompt_tokens: int
    cached_tokens: int
    dropped_messages: int
    generated_tokens: int
    model_calls: int
    drafted: int
    accepted: int
    prefill_ms: float
    decode_ms: float


class Stats(_Stats, total=False):
    """What a request cost."""

    steps: int
    draft_ms: float
    accept_rates: list[float]
    draft_rates: list[float]
    advance_rates: list[float]


class _Answer(TypedDict):
    sequences: list[AnswerSequence]
    stats: Stats


class Answer(_Answer, total=False):
    """All that a request produced, as `decode generate --json` prints it."""

    id: Any
    category: Any
    prompt_logprobs: list[float]
    prompt_top_logprobs: list[list[list[Any]]]
    healed_token: int
    ignored_keywords: list[str]
