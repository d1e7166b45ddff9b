"""Time `decode serve` and llama.cpp's server with the same requests. See README.md."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from tasks import AGENT_TURNS, EDIT, QUESTIONS, TOOLS

Json = dict[str, Any]

THREADS = os.environ.get("THREADS", str(len(os.sched_getaffinity(0))))
PEER_MODES = {
    "plain": "",
    "ngram-simple": "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8",
    "ngram-map-k": "--spec-type ngram-map-k --spec-ngram-map-k-size-n 3 --spec-ngram-map-k-size-m 8",
    "ngram-mod": "--spec-type ngram-mod",
}
OVERHEAD_ROUNDS = 5
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(command: list[str]) -> Iterator[str]:
    """Runs a server until it is ready and warm, and gives its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*command, "-t", THREADS, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(url):
                if server.poll() is not None:
                    sys.exit(f"{command[0]} exited with status {server.returncode}")
                time.sleep(0.05)
            chat(url, [user("Hello")], max_tokens=8)
            yield url
        finally:
            server.terminate()


def is_ready(url: str) -> bool:
    try:
        LOOPBACK.open(f"{url}/health", timeout=5).close()
    except OSError:
        return False
    return True


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def chat(url: str, messages: list[Json], **fields: Any) -> int:
    """Streams one answer, and returns its number of tokens."""
    body = {"messages": messages, "temperature": 0, "stream": True, "stream_options": {"include_usage": True}, **fields}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with LOOPBACK.open(request, timeout=600) as reply:
        chunks = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
    return int(chunks[-1]["usage"]["completion_tokens"])


def agent(url: str) -> int:
    fields = {"tools": TOOLS, "parallel_tool_calls": False, "max_tokens": 200}
    return sum(chat(url, messages, **fields) for messages in accumulate(AGENT_TURNS))


def edit(url: str) -> int:
    return chat(url, [user(EDIT)], max_tokens=400)


def clients(url: str) -> int:
    with ThreadPoolExecutor(len(QUESTIONS)) as pool:
        return sum(pool.map(lambda text: chat(url, [user(text)], max_tokens=96, ignore_eos=True), QUESTIONS))


def timed(mode: str, task: str, work: Callable[..., int], *arguments: Any) -> Json:
    began = time.perf_counter()
    tokens = work(*arguments)
    return {"mode": mode, "task": task, "seconds": round(time.perf_counter() - began, 4), "tokens": tokens}


def tasks(mode: str, command: list[str]) -> list[Json]:
    with serving(command) as url:
        return [timed(mode, task.__name__, task, url) for task in (agent, edit, clients)]


def overhead(decode: str, model: str) -> list[Json]:
    command = [decode, "generate", "-m", model, "-t", THREADS, "--json", "--input", "-"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as generate,
        serving([decode, "serve", "-m", model]) as url,
    ):

        def piped(keys: Json) -> int:
            assert generate.stdin and generate.stdout
            print(json.dumps({"prompt": QUESTIONS[0], **keys}), file=generate.stdin, flush=True)
            return int(json.loads(generate.stdout.readline())["stats"]["generated_tokens"])

        def streamed(keys: Json) -> int:
            return chat(url, [user(QUESTIONS[0])], **keys)

        lines = []
        for turn in range(OVERHEAD_ROUNDS):
            keys = {"draft": "none", "temperature": 0, "max_new_tokens": 96, "eos_token_id": [], "scope": str(turn)}
            lines += [timed("overhead", way.__name__, way, keys) for way in (piped, streamed)]
    return [min(lines[way::2], key=lambda line: float(line["seconds"])) for way in (0, 1)]


if __name__ == "__main__":
    decode, peer, model, *modes = sys.argv[1:]
    for mode in modes or ["decode", *PEER_MODES, "overhead"]:
        if mode == "overhead":
            lines = overhead(decode, model)
        elif mode == "decode":
            lines = tasks(mode, [decode, "serve", "-m", model])
        else:
            lines = tasks(mode, [peer, "-m", model, "--jinja", "-np", "4", "-c", "8192", *PEER_MODES[mode].split()])
        print(*map(json.dumps, lines), sep="\n", flush=True)
