"""Tree speculation and beam search for transformers' `model.generate(..., custom_generate=...)`."""

from ._versions import check_version

# The other modules import names that unsupported versions lack.
check_version()

from ._beams import beam_search
from ._speculation import Report, Speculation

__all__ = ["Report", "Speculation", "beam_search"]
