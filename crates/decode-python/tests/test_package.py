import os
import re
import subprocess
import sys

import pytest


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_stubs_describe_the_extension(repository, tmp_path):
    pytest.importorskip("mypy")
    source = {"MYPYPATH": str(repository / "crates/decode-python/python")}
    python("-m", "mypy.stubtest", "decode_llm._native", cwd=tmp_path, env=os.environ | source)


def test_only_numpy_is_imported():
    script = """
import sys, numpy
before = set(sys.modules)
import decode_llm, decode_llm.llama_cpp, decode_llm.sglang.plugin
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""
    assert python("-c", script).split() == ["decode_llm"]


@pytest.mark.parametrize("page", ["docs/python.md", "crates/decode-python/README.md"])
def test_the_examples_run(page, repository, tiny_llama):
    examples = re.findall(r"```python\n(.*?)```", (repository / page).read_text(encoding="utf-8"), re.DOTALL)
    # That package has an environment and tests of its own.
    script = "".join(example for example in examples if not example.startswith("from llama_cpp"))
    assert python("-X", "utf8", "-c", script.replace('"HuggingFaceTB/SmolLM2-360M-Instruct"', repr(str(tiny_llama))))
