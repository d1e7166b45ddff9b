"""Compares `Speculation` with plain `generate` and with its prompt lookup, on Spec-Bench's questions.

`steps` counts tokens per step and saves the answers. `time` then runs the three in turn on the first few of them.
"""

import argparse
import itertools
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from decode_llm.transformers import Speculation
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.generation.candidate_generator import PromptLookupCandidateGenerator

MAX_NEW_TOKENS = 96


class Answer(NamedTuple):
    task: str
    prompt: list[int]
    tokens: list[int]


class Lookup(NamedTuple):
    """A setting of prompt lookup, under the names of `generate`'s arguments."""

    prompt_lookup_num_tokens: int
    max_matching_ngram_size: int


LOOKUPS = [Lookup(*pair) for pair in itertools.product((1, 2, 3, 5, 7, 10, 15, 20, 31, 64), (1, 2, 3, 4, 6, 8))]


class Run(NamedTuple):
    tokens: list[int]
    steps: int
    seconds: float
    prompt_seconds: float


def generate(model: Any, prompt: list[int], **options: Any) -> Run:
    ids = torch.tensor([prompt], device=model.device)
    calls = []
    with model.register_forward_hook(lambda *_: calls.append(time.perf_counter())):
        started = time.perf_counter()
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=MAX_NEW_TOKENS, do_sample=False, **options
        )
        tokens = output[0, len(prompt) :].tolist()
    return Run(tokens, len(calls), time.perf_counter() - started, calls[0] - started)


def replay(model: Any, answer: Answer, lookup: Lookup) -> list[int]:
    """The rows in each step of prompt lookup. Its guesses depend on the text alone, so no model has to run."""
    text, length = torch.tensor([answer.prompt + answer.tokens]), len(answer.prompt)
    end_tokens = torch.tensor(model.generation_config.eos_token_id).view(-1)
    guesser = PromptLookupCandidateGenerator(end_tokens, *lookup, max_length=length + MAX_NEW_TOKENS)
    rows = []
    while length < text.shape[1]:
        guesses = guesser.get_candidates(text[:, :length])[0][0, length:].tolist()
        pairs = zip(guesses, text[0, length:].tolist(), strict=False)
        length += 1 + len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        rows.append(1 + len(guesses))
    return rows


def count_steps(model: Any, args: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    speculation = Speculation(draft_size=args.draft_size)
    answers, steps = [], []
    for line in args.questions.read_text(encoding="utf-8").splitlines()[: args.count]:
        question = json.loads(line)
        chat = [{"role": "user", "content": question["prompt"]}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
        run = generate(model, prompt, custom_generate=speculation)
        answers.append(Answer(question["category"], prompt, run.tokens))
        steps.append(run.steps)
        print(f"{answers[-1].task:16} {len(run.tokens):3} tokens {run.steps:3} steps", flush=True)
    args.answers.write_text(json.dumps(answers))

    peers = {lookup: [len(replay(model, answer, lookup)) for answer in answers] for lookup in LOOKUPS}
    best = min(peers, key=lambda lookup: sum(peers[lookup]))
    print(f"Tokens per step on {len(answers)} questions, with {args.draft_size} guesses, against {best}")
    for task in [*sorted({answer.task for answer in answers}), "all"]:
        chosen = [index for index, answer in enumerate(answers) if task in (answer.task, "all")]
        tokens = sum(len(answers[index].tokens) for index in chosen)
        ours, theirs = (tokens / sum(counts[index] for index in chosen) for counts in (steps, peers[best]))
        print(f"{task:16} {ours:5.2f} {theirs:5.2f} {ours / theirs:5.2f}x")


def fastest_lookup(model: Any, answers: Sequence[Answer]) -> Lookup:
    """The setting whose steps would take the least time, by what calls of each size cost here."""
    cache = DynamicCache(config=model.config)
    model(torch.tensor([answers[0].prompt], device=model.device), cache=cache)

    def seconds(rows: int) -> float:
        started = time.perf_counter()
        model(torch.arange(rows, device=model.device)[None], cache=cache).logits.argmax(-1).tolist()
        cache.crop(-rows)
        return time.perf_counter() - started

    sizes = sorted({1, *(lookup.prompt_lookup_num_tokens + 1 for lookup in LOOKUPS)})
    costs = [min(seconds(rows) for _ in range(3)) for rows in sizes]
    return min(
        LOOKUPS,
        key=lambda lookup: sum(np.interp(replay(model, answer, lookup), sizes, costs).sum() for answer in answers),
    )


def time_runs(model: Any, args: argparse.Namespace) -> None:
    answers = [Answer(*fields) for fields in json.loads(args.answers.read_text())[: args.count]]
    speculation = Speculation()
    for answer in answers[: args.skip]:
        generate(model, answer.prompt, custom_generate=speculation)
    answers = answers[args.skip :]
    lookup = fastest_lookup(model, answers)
    contestants = {"plain": {}, "lookup": lookup._asdict(), "ours": {"custom_generate": speculation}}
    names = list(contestants)
    runs: dict[str, list[Run]] = {name: [] for name in names}
    print(f"{len(answers)} questions on {torch.get_num_threads()} threads, against {lookup}")
    for index, answer in enumerate(answers, start=args.skip):
        for name in np.roll(names, index):
            run = generate(model, answer.prompt, **contestants[name])
            if run.tokens != answer.tokens:
                raise SystemExit(f"{name} gave other tokens for question {index}")
            if name == "lookup" and run.steps != len(replay(model, answer, lookup)):
                raise SystemExit(f"the replay of prompt lookup is wrong for question {index}")
            runs[name].append(run)
            print(f"{answer.task:16} {name:7} {run.seconds:6.2f} s {run.steps:3} steps", flush=True)
    tokens = sum(len(answer.tokens) for answer in answers)
    for name, own in runs.items():
        seconds, prompt_seconds = sum(run.seconds for run in own), sum(run.prompt_seconds for run in own)
        per_step = tokens / sum(run.steps for run in own)
        print(f"{name:7} {seconds:6.1f} s, of which {prompt_seconds:.1f} s on prompts; {per_step:.2f} tokens per step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    commands = parser.add_subparsers(required=True)
    steps = commands.add_parser("steps")
    steps.add_argument("questions", type=Path, help="JSON lines with a category and a prompt")
    steps.add_argument("--draft-size", type=int, default=31)
    steps.set_defaults(run=count_steps)
    timing = commands.add_parser("time")
    timing.add_argument("--skip", type=int, default=0, help="answer the first few only to learn from them, untimed")
    timing.set_defaults(run=time_runs)
    for command in (steps, timing):
        command.add_argument("answers", type=Path, help="the file that `steps` writes and `time` reads")
        command.add_argument("--count", type=int, help="take only the first few questions")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    args.run(AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32).to(args.device), args)


if __name__ == "__main__":
    main()
