"""Threads, tasks and processes around one engine. A request that is not cancelled when it should be fails its test."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from decode_llm import Engine
from requests_of_tests import ENDLESS, REQUEST, tokens_of, was_cancelled


def last_answer(stream):
    return list(stream)[-1].answer


def test_a_cancelled_stream_ends_with_its_answer_so_far(engine):
    with engine.stream(**ENDLESS) as stream:
        first = next(stream)
    answer = last_answer(stream)
    assert was_cancelled(answer) and tokens_of(answer)[0][: len(first.tokens)] == first.tokens != []


def test_a_stream_is_cancelled_while_another_thread_reads_it(engine):
    stream, is_reading = engine.stream(**ENDLESS), threading.Event()

    def read():
        next(stream)
        is_reading.set()
        return last_answer(stream)

    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(read)
        is_reading.wait()
        stream.cancel()
        assert was_cancelled(answer.result())


def test_threads_and_abandoned_streams_change_no_answer(engine):
    def answer(seed):
        next(engine.stream(**REQUEST))
        return tokens_of(engine.generate(**REQUEST | {"seed": seed}))

    alone = [tokens_of(engine.generate(**REQUEST | {"seed": seed})) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, range(8))) == alone


def test_a_hundred_async_streams_give_the_answers_that_they_give_alone(engine):
    requests = [REQUEST | {"seed": seed, "prompt": f"River {seed % 7}"} for seed in range(100)]
    alone = [tokens_of(engine.generate(**request))[0] for request in requests]

    async def read(index):
        tokens, stream = [], engine.stream(**requests[index])
        if index % 10 == 1:
            stream.cancel()
        async for event in stream:
            tokens += event.tokens
            if index % 10 == 2:
                stream.cancel()
        assert [tokens] == tokens_of(event.answer)
        return tokens

    async def main():
        tasks = [asyncio.create_task(read(index)) for index in range(100)]
        await asyncio.sleep(0)
        for task in tasks[3::10]:
            task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    for index, tokens in enumerate(asyncio.run(main())):
        if index % 10 == 3:
            assert isinstance(tokens, asyncio.CancelledError)
        else:
            assert tokens == (alone[index][: len(tokens)] if index % 10 in (1, 2) else alone[index])


def test_a_timeout_cancels_the_request_and_the_loop_runs_meanwhile(engine):
    async def read(stream):
        return [event async for event in stream]

    async def main():
        stream = engine.stream(**ENDLESS)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(read(stream), 0.05)
        return (await read(stream))[-1].answer

    assert was_cancelled(asyncio.run(main()))


def test_a_second_task_cannot_take_the_first_ones_wake_up(engine):
    async def main():
        with engine.stream(**ENDLESS) as stream:
            return await asyncio.gather(anext(stream), anext(stream), return_exceptions=True)

    first, second = asyncio.run(main())
    assert first.deltas and "already waiting" in str(second)


def interrupt_generate(engine):
    # The timer needs the GIL to fire.
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            timer.start()
            engine.generate(**ENDLESS)
        return caught
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def time_out_agenerate(engine):
    with pytest.raises(asyncio.TimeoutError) as caught:
        asyncio.run(asyncio.wait_for(engine.agenerate(**ENDLESS), 0.1))
    return caught


def fail_in_a_list(engine):
    with pytest.raises(ValueError, match=r"requests\[1\]") as caught:
        engine.generate([ENDLESS, {"prompt_ids": [384]}])
    return caught


def drop_a_stream(engine):
    next(engine.stream(**ENDLESS))


@pytest.mark.parametrize("give_up", [interrupt_generate, time_out_agenerate, fail_in_a_list, drop_a_stream])
def test_a_request_that_is_given_up_makes_way_for_the_next(give_up, engine, tiny_llama):
    with Engine(tiny_llama, threads=1, batch_size=1) as narrow:
        # A traceback keeps the frames, and so their streams, alive.
        _traceback = give_up(narrow)
        answer = asyncio.run(asyncio.wait_for(narrow.agenerate(**REQUEST), ENDLESS["max_time"] / 10))
    assert tokens_of(answer) == tokens_of(engine.generate(**REQUEST))


def test_closing_cancels_what_runs_and_refuses_the_rest(tiny_llama):
    with Engine(tiny_llama, threads=1) as engine:
        stream = engine.stream(**ENDLESS)
    assert was_cancelled(last_answer(stream))
    engine.close()
    with pytest.raises(RuntimeError, match="closed"):
        engine.generate(**REQUEST)


FORK = """
import os, sys
from decode_llm import Engine

engine, request = Engine(sys.argv[1], threads=2), {"prompt": "a", "max_new_tokens": 4}
expected, stream = engine.generate(**request)["sequences"], engine.stream(**request)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0 and engine.generate(**request)["sequences"] == expected
    sys.exit()
for call in (lambda: engine.generate(**request), lambda: next(stream), lambda: engine.tokenize("a")):
    try:
        call()
    except RuntimeError as error:
        print(error)
engine.close()
del engine, stream
assert Engine(sys.argv[1], threads=2).generate(**request)["sequences"] == expected
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_is_told_at_once_and_can_make_its_own_engine(python, tiny_llama):
    assert python("-c", FORK, tiny_llama).count("made before os.fork") == 3


def test_a_program_may_end_while_requests_run(python, tiny_llama):
    script = f"""
import asyncio, sys, threading
from decode_llm import Engine

engine = Engine(sys.argv[1], threads=1)
threading.Thread(target=engine.generate, kwargs={ENDLESS}, daemon=True).start()
threading.Thread(target=asyncio.run, args=[engine.agenerate(**{ENDLESS})], daemon=True).start()
print(len(engine.generate(**{REQUEST})["sequences"]))
"""
    assert python("-c", script, tiny_llama) == "1\n"
