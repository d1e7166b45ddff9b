"""A model that threads and tasks share."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, SupportsIndex, overload

from ._answers import Answer
from ._convert import Ids, to_json
from ._native import DraftCache, Handle, check_request
from ._requests import Request
from ._stream import Stream, answer_of, awaited_answer_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# Of a list, this many requests are prepared ahead of their answers. It is several times the largest batch.
_IN_FLIGHT = 1024
_NO_KEYS = "{}"


class Engine:
    """A model on our CPU runner, from a hub id, a folder, a GGUF file or `OWNER/REPO:QUANT`.

    The options are the flags of `decode generate`. Requests from all threads and tasks share the model's calls. The
    keys of a request are those of `Request`. A forked process needs an engine of its own.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        draft_model: str | os.PathLike[str] | None = None,
        head: bool = True,
        threads: SupportsIndex | None = None,
        context: SupportsIndex | None = None,
        quantize: Literal["q8_0", "q4_0"] | None = None,
        cache_type: Literal["f32", "f16", "i16", "q8_0"] | None = None,
        batch_size: SupportsIndex | None = None,
        draft_cache: DraftCache | None = None,
    ) -> None:
        self._handle = Handle(
            model, revision, draft_model, head, threads, context, quantize, cache_type, batch_size, draft_cache
        )

    @overload
    def generate(self, /, **keys: Unpack[Request]) -> Answer: ...

    @overload
    def generate(
        self, requests: Iterable[Request], /, *, return_exceptions: Literal[False] = False, **keys: Unpack[Request]
    ) -> list[Answer]: ...

    @overload
    def generate(
        self, requests: Iterable[Request], /, *, return_exceptions: bool, **keys: Unpack[Request]
    ) -> list[Answer | ValueError]: ...

    def generate(self, requests: Iterable[Request] | None = None, /, **keys: object) -> object:
        """Answers a request, or each of a list of `requests`, for which `keys` are defaults.

        A list is run in batches, and answered in its order. If one of it fails, the others are cancelled, unless
        `return_exceptions` is true: the error then takes the place of its answer.
        """
        if requests is None:
            return answer_of(self._submit(keys))
        keeps_going = bool(keys.pop("return_exceptions", False))
        return self._generate_all(_as_json(requests), to_json("request", keys), keeps_going)

    async def agenerate(self, **keys: Unpack[Request]) -> Answer:
        """Like `generate`, for asyncio. Cancelling the task cancels the request."""
        request = to_json("request", keys)
        return await awaited_answer_of(Stream(await asyncio.to_thread(self._handle.submit, request, _NO_KEYS)))

    def stream(self, **keys: Unpack[Request]) -> Stream:
        """Checks and starts a request, and returns its events, for `for` or `async for`."""
        return self._submit(keys)

    def render(self, **keys: Unpack[Request]) -> str:
        """The prompt of a request as the model would see it, with the chat template applied."""
        return self._handle.render(to_json("request", keys))

    def prompt_tokens(self, **keys: Unpack[Request]) -> list[int]:
        """The tokens of a request's prompt. Unlike in `tokenize(render(...))`, the text of a message stays text."""
        return self._handle.prompt_tokens(to_json("request", keys))

    def tokenize(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The tokens of `text` as a raw prompt: a special token's name is that token, and BOS may be added."""
        return self._handle.tokenize(text, add_special_tokens)

    def detokenize(self, tokens: Ids, *, skip_special_tokens: bool = True) -> str:
        """The text of some tokens."""
        return self._handle.detokenize(tokens, skip_special_tokens)

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its answer can have together."""
        return self._handle.context

    @property
    def fingerprint(self) -> int:
        """The number that stands for the tokenizer in the file of a `DraftCache`."""
        return self._handle.fingerprint

    def close(self) -> None:
        """Cancels every request, and frees the model and its threads. A later request is a `RuntimeError`."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, keys: Mapping[str, object]) -> Stream:
        return Stream(self._handle.submit(to_json("request", keys), _NO_KEYS))

    def _generate_all(self, requests: list[str], defaults: str, keeps_going: bool) -> list[Answer | ValueError]:
        outcomes: dict[int, Answer | ValueError] = {}
        running: deque[tuple[int, Stream]] = deque()

        @contextmanager
        def blaming(index: int) -> Iterator[None]:
            try:
                yield
            except ValueError as error:
                error.args = (f"requests[{index}]: {error}", *error.args[1:])
                outcomes[index] = error
                if not keeps_going:
                    raise

        def wait_until(left: int) -> None:
            while len(running) > left:
                index, stream = running.popleft()
                with blaming(index):
                    outcomes[index] = answer_of(stream)

        # A mistake in the last request should not cost the work on all the others.
        for index, request in enumerate(requests):
            with blaming(index):
                check_request(request, defaults)
        try:
            for index, request in enumerate(requests):
                wait_until(_IN_FLIGHT)
                with blaming(index):
                    running.append((index, Stream(self._handle.submit(request, defaults))))
            wait_until(0)
        finally:
            for _, stream in running:
                stream.cancel()
        return [outcomes[index] for index in range(len(requests))]


def _as_json(requests: Iterable[Request]) -> list[str]:
    if isinstance(requests, str | Mapping):
        raise TypeError("pass one request as keywords, as in generate(prompt=...), or several as a list of dicts")
    texts = []
    for index, request in enumerate(requests):
        if not isinstance(request, Mapping):
            raise TypeError(f"requests[{index}] is a {type(request).__name__}; it must be a dict of request keys")
        texts.append(to_json(f"requests[{index}]", request))
    return texts
