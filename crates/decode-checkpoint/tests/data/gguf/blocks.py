"""Record what the `gguf` package makes of quantised blocks, and write the grids of the IQ types.

usage: blocks.py    Rewrites blocks.json beside it, and src/weights/blocks/grids. It needs gguf.
"""

import json
from pathlib import Path

import gguf
import numpy as np

HERE = Path(__file__).parent
GRIDS = HERE / "../../../src/weights/blocks/grids"
TYPES = """
    Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M
"""


def case(name: str, random: np.random.Generator) -> str:
    """Random bytes reach every bit. The numbers are given as their bits, in hex."""
    kind = gguf.GGMLQuantizationType[name]
    numbers, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (200, size), dtype=np.uint8)
    if name == "MXFP4":
        blocks[:2, 0] = [0, 1]  # These two scales are subnormal.
    with np.errstate(all="ignore"):
        values = gguf.dequantize(blocks, kind)
    kept = np.flatnonzero(np.isfinite(values).all(axis=1))[: 2 if numbers > 32 else 4]
    recorded = {"id": kind.value, "bytes": blocks[kept].tobytes().hex(), "values": values[kept].tobytes().hex()}
    return f'"{name}":{json.dumps(recorded)}'


def main() -> None:
    random = np.random.default_rng(0)
    (HERE / "blocks.json").write_text("{\n" + ",\n".join(case(name, random) for name in TYPES.split()) + "\n}\n")
    for name in ["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]:
        kind = getattr(gguf.quants, name)
        kind.init_grid()
        (GRIDS / f"{name.lower()}.bin").write_bytes(kind.grid.astype(np.int8).tobytes())


if __name__ == "__main__":
    main()
