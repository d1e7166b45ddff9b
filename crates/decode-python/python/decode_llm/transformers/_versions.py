"""The versions of transformers whose generation internals this package knows."""

import transformers
from packaging.specifiers import SpecifierSet

SUPPORTED = ">=5.17,<6"


def check_version() -> None:
    if not SpecifierSet(SUPPORTED).contains(transformers.__version__, prereleases=True):
        raise ImportError(
            f"decode_llm.transformers does not support transformers {transformers.__version__}; "
            f"run `pip install 'transformers{SUPPORTED}'`"
        )
