import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from decode_llm import Engine

REPOSITORY = Path(__file__).parents[3]
CHAT_TEMPLATE = """{% if tools %}tools: {{ tools | tojson }}
{% endif %}{% for message in messages %}{{ message.role }}: {% if message.reasoning_content %}<think>
{{- message.reasoning_content }}</think>{% endif %}{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{{ "\\n" }}
{%- endfor %}{% if add_generation_prompt %}assistant: {% if enable_thinking %}<think>{% endif %}{% endif %}"""


def pytest_addoption(parser):
    parser.addoption("--require-all", action="store_true", help="fail, rather than skip, where a package is missing")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("require_all") and reporter.stats.get("skipped"):
        reporter.write_line("\n--require-all is set, and tests were skipped")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    # A run in which every module was skipped has not failed.
    elif session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.OK


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


@pytest.fixture(scope="session")
def vectors():
    """Reads the recorded answers of a peer, which the crates' own tests use too."""
    return lambda path: json.loads((REPOSITORY / path).read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def tiny_llama():
    """The folder of a model with random weights and 384 tokens."""
    return REPOSITORY / "xtask/tests/data/tiny/llama"


@pytest.fixture(scope="session")
def tiny_chat(tiny_llama, tmp_path_factory):
    """That model with a chat template."""
    folder = shutil.copytree(tiny_llama, tmp_path_factory.mktemp("chat") / "model")
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def engine(tiny_llama):
    with Engine(tiny_llama, threads=1) as engine:
        yield engine


@pytest.fixture(scope="session")
def python():
    """Runs the interpreter, which must succeed, and returns what it printed."""

    def run(*arguments, **options):
        command = [sys.executable, "-X", "utf8", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=600, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
