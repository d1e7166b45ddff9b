"""Records stages.json, beside this file, from the real transformers and llama.cpp.

    python stages.py PATH/TO/libllama.so

It needs numpy, torch and transformers. The cases have the form of those in samplers.json.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import numpy
import torch
import transformers

HERE = Path(__file__).resolve().parent
ROWS = numpy.load(HERE / "logits.npy")
SHOWN = 12

Json = dict[str, Any]
# A row of logits.npy, as {"row": index}, or the logits themselves.
Logits = Json | list[float | str]


def values(logits: Logits) -> list[float]:
    return [float(logit) for logit in (ROWS[logits["row"]] if isinstance(logits, dict) else logits)]


def expectation(shares: dict[int, float]) -> Json:
    ranked = sorted(((token, p) for token, p in shares.items() if p > 0), key=lambda pair: (-pair[1], pair[0]))
    return {"count": len(ranked), "top": [[token, float(f"{p:.7g}")] for token, p in ranked[:SHOWN]]}


def transformers_processor(stage: Json, prompt_len: int) -> Any:
    match stage["type"]:
        case "top_h":
            return transformers.TopHLogitsWarper(stage["h"])
        case "temp":
            return transformers.TemperatureLogitsWarper(stage["t"])
        case "top_p":
            return transformers.TopPLogitsWarper(stage["p"])
        case "sequence_bias":
            return transformers.SequenceBiasLogitsProcessor(stage["bias"])
        case "suppress_tokens":
            return transformers.SuppressTokensLogitsProcessor(stage["tokens"])
        case "begin_suppress_tokens":
            return transformers.SuppressTokensAtBeginLogitsProcessor(stage["tokens"], prompt_len)
        case "min_length":
            return transformers.MinLengthLogitsProcessor(stage["n"], stage["end_tokens"])
    raise ValueError(stage)


def transformers_case(name: str, logits: Logits, chain: list[Json], prompt: list[int], generated: list[int]) -> Json:
    scores = torch.tensor([values(logits)], dtype=torch.float32)
    for stage in chain:
        scores = transformers_processor(stage, len(prompt))(torch.tensor([prompt + generated]), scores)
    return {
        "name": name,
        "source": f"transformers {transformers.__version__}",
        "logits": logits,
        "history": prompt,
        "chain": chain,
        "steps": [{"logits": logits, "picked": token} for token in generated],
        "expect": expectation(dict(enumerate(scores[0].double().softmax(-1).tolist()))),
    }


def transformers_cases() -> list[Json]:
    cases = []
    for row in range(12):
        for h in [0.2, 0.5, 0.9]:
            cases.append(transformers_case(f"top_h_{h}_row_{row}", {"row": row}, [{"type": "top_h", "h": h}], [], []))
    for row in [12, 13, 14]:
        chain: list[Json] = [{"type": "temp", "t": 1.5}, {"type": "top_h", "h": 0.7}, {"type": "top_p", "p": 0.9}]
        cases.append(transformers_case(f"top_h_between_temp_and_top_p_row_{row}", {"row": row}, chain, [], []))
    short: Logits = [1.0, 2.5, "-inf", 0.5, 2.0, -1.0]
    for h in [0.01, 0.6, 0.95]:
        cases.append(transformers_case(f"top_h_{h}_short_row", short, [{"type": "top_h", "h": h}], [], []))
    bias = [[[1], -1.0], [[3, 1], 0.25], [[4, 3, 5], 3.0], [[1, 4, 3, 4], 2.0], [[5, 3], 9.0]]
    edits: list[Json] = [
        {"type": "sequence_bias", "bias": bias},
        {"type": "suppress_tokens", "tokens": [1, 5]},
        {"type": "begin_suppress_tokens", "tokens": [1, 5]},
        {"type": "min_length", "n": 3, "end_tokens": [1, 4]},
    ]
    for stage in edits:
        for prompt, generated in [([4, 3], []), ([4], [3]), ([1, 4], [3]), ([0, 0, 5], [])]:
            name = f"{stage['type']}_after_{prompt}_and_{generated}"
            cases.append(transformers_case(name, short, [stage], prompt, generated))
    return cases


class TokenData(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int32), ("logit", ctypes.c_float), ("p", ctypes.c_float))


class TokenDataArray(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.POINTER(TokenData)),
        ("size", ctypes.c_size_t),
        ("selected", ctypes.c_int64),
        ("sorted", ctypes.c_bool),
    )


class LlamaChain:
    """llama.cpp's samplers for a list of stages."""

    def __init__(self, library: ctypes.CDLL, chain: list[Json]) -> None:
        self.library = library
        self.samplers = [self.sampler(stage) for stage in chain]

    def sampler(self, stage: Json) -> ctypes.c_void_p:
        init = getattr(self.library, f"llama_sampler_init_{stage['type']}")
        init.restype = ctypes.c_void_p
        match stage["type"]:
            case "adaptive_p":
                seed = ctypes.c_uint32(1)
                return ctypes.c_void_p(init(ctypes.c_float(stage["target"]), ctypes.c_float(stage["decay"]), seed))
            case "min_p":
                return ctypes.c_void_p(init(ctypes.c_float(stage["p"]), ctypes.c_size_t(0)))
            case "top_k":
                return ctypes.c_void_p(init(ctypes.c_int32(stage["k"])))
            case "temp":
                return ctypes.c_void_p(init(ctypes.c_float(stage["t"])))
        raise ValueError(stage)

    def draw(self, logits: Logits) -> tuple[int, dict[int, float]]:
        """Draws a token and accepts it. Returns it with the distribution that it came from."""
        row = values(logits)
        data = (TokenData * len(row))(*(TokenData(token, logit, 0.0) for token, logit in enumerate(row)))
        array = TokenDataArray(data, len(row), -1, False)
        for sampler in self.samplers:
            self.library.llama_sampler_apply(sampler, ctypes.byref(array))
        token = array.data[array.selected].id
        for sampler in self.samplers:
            self.library.llama_sampler_accept(sampler, ctypes.c_int32(token))
        return token, {candidate.id: candidate.p for candidate in array.data[: array.size]}


def llama_case(library: ctypes.CDLL, name: str, chain: list[Json], rounds: list[Logits]) -> Json:
    samplers = LlamaChain(library, chain)
    steps = [{"logits": logits, "picked": samplers.draw(logits)[0]} for logits in rounds[:-1]]
    return {
        "name": name,
        "source": "llama.cpp, as in llama-cpp-python 0.3.38",
        "logits": rounds[-1],
        "history": [],
        "chain": chain,
        "steps": steps,
        # llama.cpp sums a softmax in float32, which drifts over a whole row.
        "expect": {**expectation(samplers.draw(rounds[-1])[1]), "tolerance": 1e-4 if len(chain) > 1 else 5e-3},
    }


def llama_cases(library: ctypes.CDLL) -> list[Json]:
    cases = []
    leads: dict[str, list[Json]] = {
        "min_p": [{"type": "min_p", "p": 0.03}],
        "top_k_and_temp": [{"type": "top_k", "k": 30}, {"type": "temp", "t": 0.8}],
    }
    for target, decay in [(0.0, 0.5), (0.2, 0.0), (0.3, 0.9), (0.55, 0.99), (1.0, 0.7), (-1.0, 0.9)]:
        stage = {"type": "adaptive_p", "target": target, "decay": decay}
        for lead, stages in leads.items():
            for count in [1, 11]:
                name = f"adaptive_p_{target}_{decay}_after_{lead}_round_{count}"
                rounds: list[Logits] = [{"row": row} for row in range(1, count + 1)]
                cases.append(llama_case(library, name, [*stages, stage], rounds))
    alone = [{"type": "adaptive_p", "target": 0.4, "decay": 0.8}]
    cases.append(llama_case(library, "adaptive_p_on_whole_rows", alone, [{"row": row} for row in [0, 2, 1]]))
    banned_and_far_down: Logits = [1.0, 2.5, "-inf", 0.5, -200.0]
    cases.append(llama_case(library, "adaptive_p_lifts_all_but_a_ban", alone, [banned_and_far_down] * 4))
    return cases


def main() -> None:
    cases = transformers_cases() + llama_cases(ctypes.CDLL(sys.argv[1]))
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (HERE / "stages.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
