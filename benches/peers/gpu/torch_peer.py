"""Times PyTorch on a CUDA GPU, one JSON line per figure. See README.md."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
SHAPES = {  # SmolLM2's two larger sizes, and Llama 3.1 8B
    "360m": ((960, 2560, 32, 15, 5), 49152, True),
    "1.7b": ((2048, 8192, 24, 32, 32), 49152, True),
    "8b": ((4096, 14336, 32, 32, 8), 128256, False),
}
PROMPT, STEPS = 128, 64


def report(**figures: Any) -> None:
    print(json.dumps({k: round(v, 3) if isinstance(v, float) else v for k, v in figures.items()}), flush=True)


def seconds(work: Callable[[], Any], repeats: int) -> float:
    """The median wall time of work(), waited for, after two warm-up runs."""
    times = []
    for _ in range(repeats + 2):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def bandwidth() -> float:
    source = torch.randn(1 << 29, device="cuda")
    target = torch.empty_like(source)
    return 2 * int(source.nbytes) / seconds(lambda: target.copy_(source), 10)


def random_model(shape: str) -> Any:
    sizes, vocabulary, tied = SHAPES[shape]
    config = LlamaConfig(
        **dict(zip(KEYS, sizes)), vocab_size=vocabulary, tie_word_embeddings=tied, max_position_embeddings=8192
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def generation(shape: str, save: str | None, modes: list[str]) -> None:
    model = random_model(shape)
    if save:
        model.save_pretrained(f"{save}/{shape}")
    streamed = sum(p.nbytes for p in model.model.layers.parameters()) + model.lm_head.weight.nbytes
    report(shape=shape, mode="floor", step_ms=1000 * streamed / bandwidth())
    prompt = torch.arange(10, 10 + PROMPT, device="cuda")[None]
    options: dict[str, dict[str, Any]] = {
        "eager": {},
        "beams": {"num_beams": 4},
        "compiled": {"cache_implementation": "static"},
    }
    for mode in modes:

        def generate(tokens: int, mode: str = mode) -> None:
            model.generate(prompt, max_new_tokens=tokens, min_new_tokens=tokens, pad_token_id=0, **options[mode])

        whole, first = seconds(lambda: generate(1 + STEPS), 3), seconds(lambda: generate(1), 3)
        report(shape=shape, mode=mode, step_ms=1000 * (whole - first) / STEPS, first_token_ms=1000 * first)


def top_k_top_p(logits: torch.Tensor) -> torch.Tensor:
    values, ids = logits.topk(40)
    chances = values.softmax(-1)
    kept = values.masked_fill(chances.cumsum(-1) - chances >= 0.95, -torch.inf)
    noise = torch.empty_like(kept).exponential_()
    return ids.gather(-1, ((kept / 0.8).softmax(-1) / noise).argmax(-1, keepdim=True))


def top_p(logits: torch.Tensor) -> torch.Tensor:
    chances, ids = (logits / 0.8).softmax(-1).sort(descending=True)
    kept = chances.masked_fill(chances.cumsum(-1) - chances >= 0.95, 0)
    return ids.gather(-1, (kept / torch.empty_like(kept).exponential_()).argmax(-1, keepdim=True))


def four_slots(logits: torch.Tensor) -> torch.Tensor:
    """Greedy over four heads, each barred from the earlier picks, with each pick's probability."""
    heads, barred = logits.view(-1, 4, logits.shape[-1]), torch.zeros_like(logits[::4], dtype=torch.bool)
    picks = []
    for slot in range(4):
        chance, token = heads[:, slot].masked_fill(barred, -torch.inf).softmax(-1).max(-1, keepdim=True)
        barred.scatter_(1, token, True)
        picks += [token.float(), chance]
    return torch.cat(picks, 1)


def microseconds_to_host(work: Callable[[torch.Tensor], torch.Tensor], logits: torch.Tensor) -> float:
    return 1e6 * seconds(lambda: work(logits).cpu(), 30)


def selection() -> None:
    works: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "read_back": lambda logits: logits,
        "argmax": lambda logits: logits.argmax(-1),
        "top_k_top_p": top_k_top_p,
        "top_p": top_p,
        "four_slots": four_slots,
    }
    for rows in (4, 32, 256):
        logits = 3 * torch.randn(rows, 151936, device="cuda")
        report(rows=rows, **{f"{name}_us": microseconds_to_host(work, logits) for name, work in works.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["selection", *SHAPES])
    parser.add_argument("--modes", nargs="*", default=["eager", "beams", "compiled"])
    parser.add_argument("--save", metavar="FOLDER", help="write the random checkpoint to FOLDER/SHAPE")
    arguments = parser.parse_args()
    with torch.no_grad():
        if arguments.work == "selection":
            selection()
        else:
            generation(arguments.work, arguments.save, arguments.modes)
