"""The plugin, through the loader of SGLang 1.0. The loader runs once in a process, so each case has its own."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

tomllib = pytest.importorskip("tomllib")
if importlib.util.find_spec("sglang") is None:
    pytest.skip("SGLang is missing; run `.ci/python`", allow_module_level=True)

CRATE = Path(__file__).parents[1]
LOAD = "import sglang.srt.plugins; sglang.srt.plugins.load_plugins()"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python where the entry points of pyproject.toml are registered, as installing the package does."""
    project = tomllib.loads((CRATE / "pyproject.toml").read_text())["project"]
    metadata = tmp_path_factory.mktemp("site") / "decode_llm-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, entries in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)
    path = os.pathsep.join([str(metadata.parent), os.environ.get("PYTHONPATH", "")])

    def run(*arguments, **variables):
        environment = os.environ | {"PYTHONPATH": path, "SGLANG_PLUGINS": "decode_llm"} | variables
        environment = {name: value for name, value in environment.items() if value is not None}
        return subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
        )

    return run


@pytest.fixture(scope="module")
def replay(python, tmp_path_factory):
    """Plays made-up traffic, whose answers copy from their prompts and share phrases."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("traffic") / "traffic.jsonl"
    phrases = random.integers(1, 200, (20, 6))
    with path.open("w") as file:
        for _ in range(24):
            prompt = random.integers(1, 200, 80).tolist()
            output = prompt[20:50] + random.choice(phrases, 6).ravel().tolist()
            print(json.dumps({"prompt_ids": prompt, "output_ids": output}), file=file)

    def run(**variables):
        done = python(CRATE / "benches/sglang_replay.py", path, "--clients", "4", **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return run


def test_two_processes_load_the_plugin_and_make_the_same_drafts(replay):
    (first, log), (second, _) = replay(PYTHONHASHSEED="1"), replay(PYTHONHASHSEED="2")
    assert first["corpus"] == "decode_llm.sglang.ngram_corpus" and "The plugin decode_llm is on" in log
    assert first["drafts_sha256"] == second["drafts_sha256"]
    assert first["tokens_per_step"] > 2.5


def test_it_is_off_unless_asked_for(replay):
    result, log = replay(SGLANG_PLUGINS=None)
    assert result["corpus"].startswith("sglang.") and "decode_llm" not in log


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("import sglang; sglang.__version__ = '1.1.0'", "this is SGLang 1.1.0"),
        ("import sys; sys.modules['sglang.srt.speculative'] = None", "cannot replace sglang.srt.speculative"),
    ],
)
def test_a_plugin_that_cannot_work_stops_the_server(python, damage, message):
    done = python("-c", f"{damage}; {LOAD}")
    assert done.returncode != 0 and message in done.stderr and "is on" not in done.stderr
