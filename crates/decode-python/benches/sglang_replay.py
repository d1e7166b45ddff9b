"""Plays recorded traffic to the n-gram corpus of SGLang 1.0, with the calls that its NGRAMWorker makes.

    python sglang_replay.py traffic/*.jsonl.gz                              # SGLang's own corpus
    SGLANG_PLUGINS=decode_llm python sglang_replay.py traffic/*.jsonl.gz    # ours, through SGLang's plugin loader

A file has one {"prompt_ids", "output_ids"} object a line. It is split evenly between clients, each of which sends its
records in order. Each file starts with an empty corpus, and prints one JSON object.
"""

import argparse
import gzip
import hashlib
import importlib.util
import json
import math
import sys
import time
import types
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The defaults of SGLang's server, and the end of a prompt that its worker puts.
SERVER_SETTINGS = {"max_trie_depth": 18, "max_bfs_breadth": 10, "draft_token_num": 12, "capacity": 10_000_000}
PROMPT_WINDOW = 1024


@dataclass
class Request:
    id: str
    tokens: list[int]
    # How many of the tokens have been given or generated.
    known: int

    def window(self, length: int) -> list[int]:
        return self.tokens[max(0, self.known - length) : self.known]

    def is_finished(self) -> bool:
        return self.known >= len(self.tokens)


class Worker:
    def __init__(self, corpus: Any, window: int) -> None:
        self.corpus = corpus
        self.window = window
        self.last_ids: set[str] = set()
        self.steps = 0
        self.tokens = 0
        self.seconds = 0.0
        self.digest = hashlib.sha256()

    def prefill(self, requests: list[Request]) -> None:
        self.call(self.corpus.batch_put, [request.window(PROMPT_WINDOW) for request in requests])
        for request in requests:
            request.known += 1

    def decode(self, requests: list[Request]) -> None:
        ids, windows = [request.id for request in requests], [request.window(self.window) for request in requests]
        self.call(self.corpus.synchronize)
        tokens, masks = self.call(self.corpus.batch_get, ids, windows, [request.known for request in requests])
        self.call(self.corpus.batch_put, windows)
        if departed := self.last_ids - set(ids):
            self.call(self.corpus.erase_match_state, list(departed))
        self.last_ids = set(ids)

        self.digest.update(tokens.tobytes() + masks.tobytes())
        slots = self.corpus.draft_token_num
        for request, draft, mask in zip(
            requests, tokens.reshape(-1, slots), masks.reshape(-1, slots, slots), strict=True
        ):
            rest = request.tokens[request.known : request.known + slots]
            gained = min(accepted_guesses(draft, mask, rest) + 1, len(rest))
            request.known += gained
            self.tokens += gained
            self.steps += 1

    def call(self, method: Any, *arguments: Any) -> Any:
        started = time.perf_counter()
        outcome = method(*arguments)
        self.seconds += time.perf_counter() - started
        return outcome


def accepted_guesses(draft: NDArray[np.int64], mask: NDArray[np.int64], truth: list[int]) -> int:
    depths = mask.sum(axis=1) - 1
    is_wrong = (draft != np.array([draft[0], *truth] + [-1] * len(draft))[depths]).astype(np.int64)
    return int(depths[mask @ is_wrong == 0].max())


def replay(worker: Worker, requests: list[Request], client_count: int) -> None:
    share = math.ceil(len(requests) / client_count)
    clients = [deque(requests[start : start + share]) for start in range(0, len(requests), share)]
    running: set[str] = set()
    while clients:
        if arrivals := [client[0] for client in clients if client[0].id not in running]:
            worker.prefill(arrivals)
            running.update(request.id for request in arrivals)
        if batch := [client[0] for client in clients if not client[0].is_finished()]:
            worker.decode(batch)
        for client in clients:
            if client[0].is_finished():
                client.popleft()
        clients = [client for client in clients if client]


def read_requests(path: Path) -> list[Request]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        records = [json.loads(line) for line in lines if line.strip()]
    return [
        Request(f"request-{index}", record["prompt_ids"] + record["output_ids"], len(record["prompt_ids"]))
        for index, record in enumerate(records)
    ]


def load_corpus_class() -> Any:
    """The class that SGLang's worker imports, once SGLang has loaded its plugins."""
    if importlib.util.find_spec("triton") is None:
        # SGLang imports this compiler for GPUs on the way to its corpus, which does not use it. Torch must not see it.
        importlib.import_module("torch._dynamo")
        sys.modules["triton"] = types.ModuleType("triton")
    importlib.import_module("sglang.srt.plugins").load_plugins()
    return importlib.import_module("sglang.srt.speculative.cpp_ngram.ngram_corpus").NgramCorpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--clients", type=int, default=1, help="requests that run together")
    parser.add_argument("--settings", type=json.loads, default={}, help="arguments of NgramCorpus, as a JSON object")
    arguments = parser.parse_args()
    settings = SERVER_SETTINGS | arguments.settings

    corpus_class = load_corpus_class()
    for path in arguments.files:
        worker = Worker(corpus_class(**settings), settings["max_trie_depth"])
        replay(worker, read_requests(path), arguments.clients)
        result = {
            "file": path.name,
            "corpus": corpus_class.__module__,
            "steps": worker.steps,
            "tokens_per_step": round(worker.tokens / worker.steps, 4),
            "us_per_step": round(1e6 * worker.seconds / worker.steps, 1),
            "drafts_sha256": worker.digest.hexdigest(),
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
