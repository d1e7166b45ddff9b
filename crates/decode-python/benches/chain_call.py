"""Times `Chain.sample` from Python and from Rust, in turns, on the same rows. Install a release build first."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from decode_llm import Chain

CRATE = Path(__file__).resolve().parents[1]
RUST_SIDE = ["cargo", "bench", "--quiet", "--package", "decode-python", "--bench", "chain_call"]
STAGES = [
    {"type": "top_k", "k": 40},
    {"type": "top_p", "p": 0.95},
    {"type": "min_p", "p": 0.05},
    {"type": "temp", "t": 0.8},
]
SEED, CALLS, ROUNDS = 1, 1000, 50


def from_python(row: Any) -> Any:
    chain, token_sum = Chain(STAGES, seed=SEED), 0
    started = time.perf_counter()
    for _ in range(CALLS):
        token_sum += chain.sample(row)
    return {"seconds": time.perf_counter() - started, "token_sum": token_sum}


def from_rust(process: Any, row: Any) -> Any:
    print(json.dumps({"stages": STAGES, "row": row.tolist(), "calls": CALLS}), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def main() -> None:
    real_row = np.load(CRATE.parent / "token-data/tests/data/logits.npy")[1]
    with subprocess.Popen(RUST_SIDE, cwd=CRATE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        # The short row shows the cost of the call with little else in the way.
        for row in [real_row, real_row[:16]]:
            rounds = [(from_rust(process, row), from_python(row)) for _ in range(ROUNDS)]
            if any(rust["token_sum"] != python["token_sum"] for rust, python in rounds):
                sys.exit("the two sides drew different tokens")
            rust, python = (min(1e6 * run["seconds"] / CALLS for run in side) for side in zip(*rounds))
            print(f"{len(row)} logits: Rust {rust:.2f} µs, Python {python:.2f} µs, {python - rust:+.2f} µs a call")


if __name__ == "__main__":
    main()
