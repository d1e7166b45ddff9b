import json
import os
import socket
import subprocess
import sys

import rank
from tiny_models import causal


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_two_ranks_make_the_same_drafts_and_the_tokens_of_one(tmp_path):
    model = causal("gemma2", sliding_window=5, layer_types=["sliding_attention", "full_attention"])
    model.save_pretrained(tmp_path / "model")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "random", "CUDA_VISIBLE_DEVICES": ""}
    environment["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command = [*torchrun, *loopback, rank.__file__, tmp_path / "model", tmp_path]
    with subprocess.Popen(command, env=environment) as launcher:
        try:
            assert launcher.wait(timeout=600) == 0
        finally:
            # Unlike a kill, this lets the launcher end ranks that are waiting for each other.
            launcher.terminate()

    first, second = (json.loads((tmp_path / f"{number}.json").read_text()) for number in range(2))
    assert first == second
    assert first["answers"] == rank.answers(model, None)
    assert first["query_rows"] == len(model.model.layers[0].self_attn.q_proj.weight) // 2
    assert first["steps"] < 12
