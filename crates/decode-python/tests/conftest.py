import json
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[3]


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
