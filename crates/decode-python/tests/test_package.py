import inspect
import re

import decode_llm
import pytest


def test_only_numpy_is_imported(python):
    script = """
import sys, numpy
before = set(sys.modules)
import decode_llm, decode_llm.llama_cpp, decode_llm.sglang.plugin
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""
    assert python("-c", script).split() == ["decode_llm"]


@pytest.mark.parametrize("name", sorted(set(decode_llm.__all__) - {"__version__"}))
def test_help_has_something_to_say(name):
    value = getattr(decode_llm, name)
    members = {key: member for key, member in getattr(value, "__dict__", {}).items() if not key.startswith("_")}
    members = {key: member for key, member in members.items() if not isinstance(member, int)}
    assert [key for key, member in {name: value, **members}.items() if not inspect.getdoc(member)] == []


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["docs/python.md", "crates/decode-python/README.md"])
def test_the_examples_run(page, repository, tiny_chat, python):
    pytest.importorskip("pydantic")
    # llama-cpp-python has an environment and tests of its own, and the agent needs a real model.
    examples = [each for each in examples_of(repository / page) if not re.search("from llama_cpp|tools=", each)]
    assert python("-c", "".join(examples).replace('"HuggingFaceTB/SmolLM2-360M-Instruct"', repr(str(tiny_chat))))


def test_the_agent_of_the_docs_calls_its_tool_and_answers_with_the_result(repository, python):
    [agent] = [example for example in examples_of(repository / "docs/python.md") if "tools=" in example]
    assert len(agent.splitlines()) <= 20
    assert "17" in python("-c", agent)
