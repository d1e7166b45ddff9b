"""Prints `python/decode_llm/_requests.py`, from the engine's table of request keys. Run it when that table changes."""

import textwrap

from decode_llm._native import request_keys

HEAD = '''"""The keys of a request. `scripts/request_types.py` prints this file from the engine's table of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypedDict

from ._convert import Ids


class Request(TypedDict, total=False):
    """What to generate. `docs/requests.md` says more about each key, and None leaves one unset."""
'''
INDENT = " " * 4
WIDTH = 120


def main() -> None:
    print(HEAD)
    for name, annotation, text in request_keys():
        docstring = '"""' + " ".join(text.split()).replace("\\", "\\\\") + '"""'
        print(f"{INDENT}{name}: {annotation}{'' if annotation == 'object' else ' | None'}")
        print(textwrap.fill(docstring, WIDTH, initial_indent=INDENT, subsequent_indent=INDENT))


if __name__ == "__main__":
    main()
