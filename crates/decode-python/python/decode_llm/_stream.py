"""The events of one request, for a thread or for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
from functools import partial
from typing import TYPE_CHECKING

from ._answers import Answer
from ._native import Event, Receiver

if TYPE_CHECKING:
    from typing_extensions import Self


class Stream:
    """The events of one request, for `for` or `async for`. The last event has the answer.

    The request does not wait for its reader: events that are not read in time are joined into one. It is cancelled when
    the stream is dropped or leaves a `with` block, and when a wait for an event is interrupted or cancelled.
    """

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._is_awaited = False

    def cancel(self) -> None:
        """Ends the request, from any thread. Its last event is still to come, with the answer so far."""
        self._receiver.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if (event := self._receiver.wait()) is None:
            raise StopIteration
        return event

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._is_awaited:
            raise RuntimeError("another task is already waiting for this stream's next event")
        self._is_awaited = True
        try:
            event = await self._next_event()
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            self._is_awaited = False
        if event is None:
            raise StopAsyncIteration
        return event

    async def _next_event(self) -> Event | None:
        loop = asyncio.get_running_loop()
        # A stream that always has an event must not keep the loop's other tasks from their turn.
        await asyncio.sleep(0)
        while True:
            woken = asyncio.Event()
            is_ready, event = self._receiver.poll(partial(_wake, loop, woken))
            if is_ready:
                return event
            await woken.wait()


def answer_of(stream: Stream) -> Answer:
    with stream:
        [answer] = [event.answer for event in stream if event.answer is not None]
    return answer


async def awaited_answer_of(stream: Stream) -> Answer:
    [answer] = [event.answer async for event in stream if event.answer is not None]
    return answer


def _wake(loop: asyncio.AbstractEventLoop, woken: asyncio.Event) -> None:
    # The loop may have been closed since its task was cancelled.
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(woken.set)
