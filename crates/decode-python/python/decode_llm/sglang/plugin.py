"""The entry point that SGLang's plugin loader calls in each of its processes."""

import logging
import os
import pkgutil

from decode_llm.sglang.ngram_corpus import NgramCorpus

logger = logging.getLogger(__name__)

# The entry point's name in pyproject.toml.
NAME = "decode_llm"
SUPPORTED_RELEASE = ["1", "0"]
MODULE = "sglang.srt.speculative.cpp_ngram.ngram_corpus"
TARGET = f"{MODULE}.NgramCorpus"


def register() -> None:
    # With SGLANG_PLUGINS unset, SGLang runs every installed plugin. Installing this package must change nothing.
    if NAME not in [name.strip() for name in os.environ.get("SGLANG_PLUGINS", "").split(",")]:
        return

    from sglang import __version__ as version
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    if version.split(".")[:2] != SUPPORTED_RELEASE:
        raise refusal(f"supports SGLang {'.'.join(SUPPORTED_RELEASE)}, and this is SGLang {version}")
    try:
        pkgutil.resolve_name(f"{MODULE}:NgramCorpus")
    except Exception as error:
        raise refusal(f"cannot replace {TARGET}: {error!r}") from error
    HookRegistry.register(TARGET, NgramCorpus, HookType.REPLACE)
    # Plugins load before SGLang sets up its log, and until then Python shows nothing below a warning.
    logger.warning("The plugin %s is on: --speculative-algorithm NGRAM uses its drafter", NAME)


def refusal(problem: str) -> SystemExit:
    """SGLang only logs an Exception of a plugin or a hook, and would then serve with its own drafter."""
    return SystemExit(f"the plugin {NAME} {problem}; take it out of SGLANG_PLUGINS")
