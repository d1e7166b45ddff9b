"""Records transformers' beam sampling on the tiny checkpoints, as beam_sampling.json beside this file.

It needs torch and transformers. `generate` runs unchanged but for its random numbers: `torch.multinomial` adds Gumbel
noise to the log-probabilities and takes the best, and here that noise is the one that decode-beam takes from a seed.
"""

import itertools
import json
import math
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

HERE = Path(__file__).resolve().parent
PROMPT = [0, 329, 269, 274, 260]
# transformers pads its results with sequences whose score is near -1e9.
FILLER_SCORE = -1e6
# A case is kept only if logit noise of this size leaves its tokens as they are, so that none rests on a tie.
WOBBLE = 1e-3

DEFAULTS: dict[str, Any] = {"max_new_tokens": 8, "num_beams": 3, "num_return_sequences": 3, "top_k": 0}
SETTINGS: list[dict[str, Any]] = [
    {},
    {"temperature": 0.6},
    {"temperature": 2.0, "length_penalty": 0.0},
    {"top_k": 50, "num_beams": 6},
    {"top_k": 1},
    {"top_p": 0.8, "temperature": 1.3},
    {"top_p": 0.01},
    {"min_p": 0.1},
    {"min_p": 0.99},
    {"typical_p": 0.6},
    {"top_h": 0.5},
    {"top_h": 0.8, "temperature": 1.5, "top_k": 20, "top_p": 0.95},
    {"epsilon_cutoff": 0.2},
    {"eta_cutoff": 0.02},
    {"repetition_penalty": 1.4, "no_repeat_ngram_size": 2, "min_new_tokens": 3, "temperature": 0.8, "top_k": 10},
    {"early_stopping": True, "num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 16},
    {"early_stopping": "never", "num_beams": 2, "num_return_sequences": 1, "length_penalty": 2.0},
]


def split_mix(seed: int, index: int) -> int:
    x = (seed + 0x9E3779B97F4A7C15 * (index + 1)) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def noise(seed: int, step: int, beam: int, vocab_size: int) -> list[float]:
    stream = split_mix(split_mix(split_mix(seed, 0), step), beam)
    uniforms = (((split_mix(stream, token) >> 12) + 0.5) / 2**52 for token in range(vocab_size))
    return [-math.log(-math.log1p(-uniform)) for uniform in uniforms]


def generate(model: Any, options: dict[str, Any], seed: int) -> tuple[list[list[int]], list[float]]:
    steps = itertools.count(1)

    def multinomial(probabilities: Any, num_samples: int) -> Any:
        step = next(steps)
        rows = [noise(seed, step, beam, model.config.vocab_size) for beam in range(options["num_beams"])]
        return (probabilities.double().log() + torch.tensor(rows, dtype=torch.float64).flatten()).topk(num_samples)[1]

    config = transformers.GenerationConfig(
        **options, do_sample=True, pad_token_id=2, return_dict_in_generate=True, output_scores=True
    )
    with mock.patch("torch.multinomial", multinomial):
        output = model.generate(torch.tensor([PROMPT]), generation_config=config)
    sequences, scores = [], []
    for ids, beams, score in zip(output.sequences, output.beam_indices, output.sequences_scores, strict=True):
        if score > FILLER_SCORE:
            sequences.append(ids[len(PROMPT) :][: int((beams >= 0).sum())].tolist())
            scores.append(round(float(score), 6))
    return sequences, scores


def is_stable(model: Any, options: dict[str, Any], seed: int, sequences: list[list[int]]) -> bool:
    def wobble(_module: Any, _input: Any, logits: Any) -> Any:
        return logits + WOBBLE * torch.randn_like(logits)

    with model.lm_head.register_forward_hook(wobble):
        return all(generate(model, options, seed)[0] == sequences for _ in range(3))


def record(name: str, end_count: int) -> list[dict[str, Any]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(HERE / "tiny" / name, dtype=torch.float32)
    model.generation_config = transformers.GenerationConfig()
    cases = []
    for seed, settings in enumerate(SETTINGS, start=100 * end_count):
        options = {**DEFAULTS, **settings}
        # A random model seldom ends a sequence, so tokens that it does make are named as the end tokens.
        unended = generate(model, options, seed)[0][0]
        options["eos_token_id"] = sorted(set(unended[2 : 2 + end_count])) or None
        sequences, scores = generate(model, options, seed)
        if is_stable(model, options, seed, sequences):
            case = {"model": name, "prompt_ids": PROMPT, "seed": seed, "options": options}
            cases.append({**case, "sequences": sequences, "scores": scores})
    return cases


def main() -> None:
    torch.manual_seed(0)
    cases = record("llama", end_count=0) + record("qwen2", end_count=1) + record("gpt2", end_count=3)
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    source = json.dumps(f"transformers {transformers.__version__}")
    (HERE / "beam_sampling.json").write_text(f'{{"source": {source}, "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
