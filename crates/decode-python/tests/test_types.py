"""The package's types say what the extension and the engine do."""

import os
import typing

import pytest
from decode_llm import Answer, Engine
from requests_of_tests import CALL

PACKAGE = "crates/decode-python"


@pytest.fixture(scope="module")
def mypy(repository, python, tmp_path_factory):
    pytest.importorskip("mypy")
    environment = os.environ | {"MYPYPATH": str(repository / PACKAGE / "python")}
    folder = tmp_path_factory.mktemp("mypy")
    return lambda *arguments: python("-m", *arguments, cwd=folder, env=environment)


def test_the_stubs_describe_the_extension(mypy):
    mypy("mypy.stubtest", "decode_llm._native")


def test_the_type_of_a_request_has_the_engines_keys(repository, python):
    script, types = f"{PACKAGE}/scripts/request_types.py", f"{PACKAGE}/python/decode_llm/_requests.py"
    written = (repository / types).read_text(encoding="utf-8")
    assert written == python(repository / script), f"run `python {script} > new.py && mv new.py {types}`"


# Under --strict, an `ignore` that silences nothing is an error too.
PROGRAM = """
import numpy as np
from decode_llm import Answer, Chain, Engine
from typing_extensions import assert_type

engine = Engine("model", threads=np.int64(2))
engine.generate(promt="x")  # type: ignore[call-overload]
engine.generate(prompt="x", max_new_tokens="three")  # type: ignore[call-overload]
engine.generate([{"promt": "x"}])  # type: ignore[typeddict-unknown-key]
engine.stream(prompt="x", draft="ngrams")  # type: ignore[arg-type]
answer = engine.generate(prompt_ids=np.arange(3), top_k=np.int64(4), temperature=1, logit_bias={4: 1.0}, stop=None)
assert_type(answer["sequences"][0]["text"], str)
answer["sequence"]  # type: ignore[typeddict-item]
assert_type(engine.generate([{"prompt": "x"}], seed=1), list[Answer])
assert_type(next(engine.stream(messages=[{"role": "user", "content": "x"}])).answer, Answer | None)
Chain().commit(np.arange(3).argmax())
"""


def test_mypy_finds_mistakes_in_requests_and_answers(mypy):
    mypy("mypy", "--strict", "-c", PROGRAM)


def fields_in(value, kind):
    """Checks that `value` is of `kind`, and returns the fields of dicts that it has."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        assert kind.__required_keys__ <= value.keys() <= hints.keys()
        return {field for key, item in value.items() for field in [(kind, key), *fields_in(item, hints[key])]}
    if origin is list:
        assert isinstance(value, list)
        return {field for item in value for field in fields_in(item, arguments[0])}
    assert kind is typing.Any or (value in arguments if origin is typing.Literal else isinstance(value, kind))
    return set()


def fields_of(kind):
    if not typing.is_typeddict(kind):
        return {field for argument in typing.get_args(kind) for field in fields_of(argument)}
    return {field for key, hint in typing.get_type_hints(kind).items() for field in [(kind, key), *fields_of(hint)]}


def test_the_type_of_an_answer_has_the_engines_fields(tiny_chat):
    requests = [
        {"id": 1, "category": "a", "top_logprobs": 2, "prompt_logprobs": True},
        {"chat": False, "token_healing": True},
        CALL,
        CALL | {"max_new_tokens": 40},
        {"choices": ["a", "b"]},
        {"regex": "a{99}", "stop": "aa"},
        {"json_schema": {"type": "array", "uniqueItems": True}, "lenient_schema": True},
    ]
    with Engine(tiny_chat, threads=1) as engine:
        answers = engine.generate(requests, prompt="The river", max_new_tokens=4)
    assert fields_in(answers, list[Answer]) == fields_of(Answer)
