"""Teaches a head the model's own distributions and states."""

import random
import time
from collections.abc import Iterator
from typing import Any

import torch
from corpus import Corpus, Text
from head import Head, Levels
from torch import Tensor

LEVELS = 3
# The share of a text's positions from which the levels after the first are trained.
DEEPER_SHARE = 0.25
WRITTEN_IN_A_STEP = 8
SLICE = 4096
# Below 1, so that more of the head's effort goes to the token that greedy decoding picks.
TARGET_TEMPERATURE = 0.7
STATE_WEIGHT = 4.0
# Relative to the size that a tensor's values have at the start.
MATRIX_RATE, NORM_RATE = 0.12, 0.01
LONGEST_GAP = 2048


def batches(texts: list[Text], size: int) -> Iterator[Text]:
    """Goes through `texts` again and again, each time in a new order."""
    while True:
        order = random.sample(texts, len(texts))
        for start in range(0, len(order), size):
            yield Text(*(torch.stack(column) for column in zip(*order[start : start + size])))


def draw_slice(counts: Tensor, tokens: Tensor) -> Tensor:
    """The tokens to score: those of the text, and others by their frequency. Every token is drawn now and then."""
    keys = (counts + 0.5) / torch.empty(len(counts)).exponential_()
    keys[tokens] = torch.inf
    return keys.topk(min(SLICE, len(keys)), sorted=False).indices


def levels(head: Head, batch: Text, first: int, share: float, gap: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the head's states at each level, with the model's, from token `first` on. Positions jump by `gap`."""
    count = batch.tokens.shape[1] - 1
    positions = torch.arange(count)
    positions[random.randrange(count) :] += gap
    starts = first + torch.randperm(count - first - LEVELS + 1)[: max(1, int(count * share))]
    attention = Levels(starts)
    out = head(batch.states[:, :-1], batch.tokens[:, 1:], positions, attention.attend)
    yield out[:, first:], batch.states[:, first + 1 :]
    out = out[:, starts]
    for level in range(1, LEVELS):
        at = starts + level
        out = head(out.detach(), batch.tokens[:, at + 1], positions[at], attention.attend)
        yield out, batch.states[:, at + 1]


def learn(head: Head, batch: Text, first: int, outputs: Tensor) -> Tensor:
    """Adds the gradients of one batch, and returns for each position whether the best of `outputs` is the model's."""
    # The texts are short. A jump shows the head the distances of long ones.
    gap = random.choice([0, random.randrange(LONGEST_GAP)])
    with torch.autocast("cpu", torch.bfloat16):
        pairs = list(levels(head, batch, first, DEEPER_SHARE, gap))
    got, wanted = (torch.cat([states.flatten(0, 1) for states in side]) for side in zip(*pairs))
    with torch.no_grad():
        # Logits in bf16 are too coarse unless they are near zero, and a softmax ignores a shift.
        outputs = (outputs - outputs.mean(0)).bfloat16()
        ours, theirs = got.bfloat16() @ outputs.T, wanted @ outputs.T
        # The gradient of the cross entropy, written out, as autograd would keep and read several more such matrices.
        gradient = ((ours.softmax(-1) - (theirs / TARGET_TEMPERATURE).softmax(-1)) @ outputs).float()
        size = wanted.float().square().mean().sqrt()
        gradient += STATE_WEIGHT * ((got - wanted) / size).clamp(-1, 1) / (size * got.shape[1])
    got.backward(gradient / 1024)
    return (ours[::16].argmax(-1) == theirs[::16].argmax(-1)).float()


def optimisers(head: Head) -> list[Any]:
    def groups(dimensions: int, rate: float) -> list[dict[str, Any]]:
        tensors = [tensor for tensor in head.parameters() if tensor.ndim == dimensions]
        rates = [rate * tensor.detach().square().mean().sqrt().item() for tensor in tensors]
        return [{"params": [tensor], "lr": rate, "peak": rate} for tensor, rate in zip(tensors, rates)]

    return [
        torch.optim.Muon(groups(2, MATRIX_RATE), weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(groups(1, NORM_RATE), betas=(0.9, 0.98)),
    ]


def train(head: Head, model: Any, corpus: Corpus, first: int, seconds: float) -> None:
    """Trains for `seconds` of CPU time. The written texts are all alike before token `first`."""
    began = time.process_time()
    head.fit_projection(corpus.written[-16:])
    outputs = model.lm_head.weight
    counts = torch.cat([text.tokens for texts in corpus for text in texts]).bincount(minlength=len(outputs))
    sources = [(batches(corpus.written, WRITTEN_IN_A_STEP), first), (batches(corpus.read, 1), 1)]
    steppers = optimisers(head)
    agreed, step = [], 0
    while (spent := (time.process_time() - began) / seconds) < 1:
        step += 1
        # The user's texts are the fewer, so they join only every other step.
        for source, start in sources[: 1 + step % 2]:
            batch = next(source)
            agreed.append(learn(head, batch, start, outputs[draw_slice(counts, batch.tokens)].float()))
        for optimiser in steppers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min(step / 10, 1 - spent)
            optimiser.step()
            optimiser.zero_grad()
        if step % 50 == 0:
            print(f"step {step}, {spent:.0%} of the time: {torch.cat(agreed).mean():.1%} of guesses right", flush=True)
            agreed.clear()


@torch.no_grad()  # type: ignore[untyped-decorator]
def agreement(head: Head, model: Any, texts: list[Text], first: int) -> list[float]:
    """For each level, how often the head's best token of the whole vocabulary is the model's, from token `first` on."""
    right: list[list[Tensor]] = [[] for _ in range(LEVELS)]
    for text in texts:
        batch = Text(text.tokens[None], text.states[None])
        with torch.autocast("cpu", torch.bfloat16):
            for level, (got, wanted) in enumerate(levels(head, batch, first, 1)):
                right[level].append(model.lm_head(got).argmax(-1) == model.lm_head(wanted).argmax(-1))
    return [torch.cat(level, 1).float().mean().item() for level in right]
