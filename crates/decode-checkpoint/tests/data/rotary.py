"""Record transformers' rotary tables for the tiny Llama with each kind of scaling.

usage: rotary.py    Rewrites rotary.json beside it. It needs torch and transformers 5.27.
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

HERE = Path(__file__).resolve().parent
CONFIG = json.loads((HERE.parents[3] / "xtask/tests/data/tiny/llama/config.json").read_text())
ORIGINAL = {"original_max_position_embeddings": 64}
FACTORS = {"short_factor": [1 + pair / 8 for pair in range(8)], "long_factor": [1.0 + pair for pair in range(8)]}
SCALINGS: list[dict[str, Any]] = [
    {"rope_type": "yarn", "factor": 4.0},
    {"type": "yarn", "factor": 8.0, **ORIGINAL, "truncate": False, "beta_fast": 4, "beta_slow": 0.5},
    {"rope_type": "yarn", "factor": 8.0, **ORIGINAL, "mscale": 1.0, "mscale_all_dim": 0.7},
    {"rope_type": "yarn", "factor": 8.0, **ORIGINAL, "attention_factor": 1.5, "mscale": 2.0},
    {"rope_type": "longrope", **ORIGINAL, **FACTORS},
    {"rope_type": "longrope", "factor": 3.0, **ORIGINAL, **FACTORS},
    {"rope_type": "dynamic", "factor": 4.0},
    {"rope_type": "proportional", "factor": 2.0, "partial_rotary_factor": 0.5},
]


def case(scaling: dict[str, Any]) -> dict[str, Any]:
    """The table that turns the newest token of a growing sequence."""
    rotary, tables = LlamaRotaryEmbedding(LlamaConfig(**CONFIG | {"rope_scaling": dict(scaling)})), {}
    for position in [63, 64, 511, 512, 2000] if scaling.get("rope_type") in ("longrope", "dynamic") else [63]:
        rotary(torch.zeros(1), torch.tensor([[position]]))
        tables[position] = [float(f"{frequency:.7g}") for frequency in rotary.inv_freq.tolist()]
    return {"scaling": scaling, "amplitude": rotary.attention_scaling, "tables": tables}


if __name__ == "__main__":
    (HERE / "rotary.json").write_text("[\n" + ",\n".join(json.dumps(case(one)) for one in SCALINGS) + "\n]\n")
