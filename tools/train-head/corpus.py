"""The text that a head learns from, with the model's last state at each token."""

import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

Chat = list[dict[str, str]]
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]

ATTENTION = "given_by_caller"
READ_TOKENS = 1024
WRITTEN_TOKENS = 176
WRITTEN_AT_ONCE = 256
CANDIDATES = 40
# Questions should differ from each other, and answers should be near the greedy ones.
QUESTION_TEMPERATURE, ANSWER_TEMPERATURE = 1.0, 0.5


class Text(NamedTuple):
    tokens: Tensor
    states: Tensor


class Corpus(NamedTuple):
    read: list[Text]
    """Chats from the user's file."""
    written: list[Text]
    """Chats that the model wrote, all of one length."""


def call_attend(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: None, *, scaling: float, attend: Attend, **_: Any
) -> tuple[Tensor, None]:
    """Lets the caller of one of transformers' layers say how it attends, through the keyword `attend`."""
    return attend(module.layer_idx, queries, keys, values, scaling).transpose(1, 2), None


AttentionInterface.register(ATTENTION, call_attend)


def causal(layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=True, scale=scale, enable_gqa=True
    )


class Cache:
    """Keys and values of rows that start alike and grow in step. It is allocated once, as copying it costs most."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self.layers: dict[int, Tensor] = {}

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        _, heads, count, width = keys.shape
        if layer not in self.layers:
            self.layers[layer] = keys.new_empty(2, WRITTEN_AT_ONCE, heads, self.capacity, width)
        held = self.layers[layer][:, :, :, : self.length + count]
        held[0, :, :, self.length :], held[1, :, :, self.length :] = keys, values
        if self.length == 0:
            return causal(layer, queries, keys, values, scale)
        # Heads that share keys go as the queries of one head, so that the keys are read once.
        grouped = queries.reshape(WRITTEN_AT_ONCE, heads, -1, width)
        return torch.nn.functional.scaled_dot_product_attention(grouped, *held, scale=scale).reshape(queries.shape)


def load_chats(path: Path) -> list[Chat]:
    """Reads JSON Lines of `{"messages": [{"role": ..., "content": ...}, ...]}`, and shuffles them."""
    chats = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        if not line.strip():
            continue
        try:
            chat = [{"role": turn["role"], "content": turn["content"]} for turn in json.loads(line)["messages"]]
        except (ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"{path}:{number} is not an object with a list of `messages`: {error!r}") from error
        if not chat or not all(isinstance(field, str) for turn in chat for field in turn.values()):
            raise SystemExit(f"{path}:{number} needs at least one message, with strings as `role` and `content`")
        chats.append(chat)
    if not chats:
        raise SystemExit(f"{path} holds no chats")
    random.shuffle(chats)
    return chats


def encode(tokenizer: Any, chat: Chat) -> list[int]:
    opens_answer = chat[-1]["role"] != "assistant"
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=opens_answer, return_dict=False))


def opening(tokenizer: Any) -> list[int]:
    """The tokens before the user's first word."""
    one, other = (encode(tokenizer, [{"role": "user", "content": word}]) for word in ("One", "Two"))
    return one[: next(index for index, (a, b) in enumerate(zip(one, other)) if a != b)]


def read(model: Any, tokens: list[int]) -> Text:
    """Of a long chat the end is kept, as the answer is there."""
    kept = torch.tensor([tokens[:1] + tokens[1:][1 - READ_TOKENS :]])
    return Text(kept[0], model.get_decoder()(kept, use_cache=False, attend=causal).last_hidden_state[0])


def write(model: Any, cache: Cache, start: list[int], questions: list[list[int]], turn_ends: Tensor) -> list[Text]:
    """Has the model continue `start` in many rows. The first rows go on with `questions`; the rest make up theirs."""
    forced = torch.full((WRITTEN_AT_ONCE, WRITTEN_TOKENS), -1)
    for row, question in enumerate(questions):
        forced[row, : len(question)] = torch.tensor(question)
    is_answering = torch.zeros(WRITTEN_AT_ONCE, 1, dtype=torch.bool)
    tokens, states = [torch.tensor([start])], []
    cache.length = 0
    for step in range(WRITTEN_TOKENS):
        positions = cache.length + torch.arange(tokens[-1].shape[1])[None]
        out = model.get_decoder()(tokens[-1], position_ids=positions, use_cache=False, attend=cache.attend)
        cache.length += positions.shape[1]
        states.append(out.last_hidden_state.expand(WRITTEN_AT_ONCE, -1, -1))

        logits, candidates = model.lm_head(states[-1][:, -1]).float().topk(CANDIDATES)
        temperature = torch.where(is_answering, ANSWER_TEMPERATURE, QUESTION_TEMPERATURE)
        drawn = candidates.gather(1, (logits / temperature).softmax(-1).multinomial(1))
        tokens.append(torch.where(forced[:, step, None] < 0, drawn, forced[:, step, None]))
        is_answering ^= torch.isin(tokens[-1], turn_ends)
    rows = torch.cat([part.expand(WRITTEN_AT_ONCE, -1) for part in tokens[:-1]], 1)
    return [Text(*pair) for pair in zip(rows, torch.cat(states, 1))]


@torch.no_grad()  # type: ignore[untyped-decorator]
def collect(model: Any, tokenizer: Any, chats: list[Chat], seconds: float) -> Corpus:
    """Spends up to a fifth of `seconds` of CPU time on reading `chats`, and the rest on writing more."""
    began = time.process_time()
    corpus = Corpus([], [])
    for chat in chats:
        corpus.read.append(read(model, encode(tokenizer, chat)))
        if time.process_time() - began > seconds / 5:
            break
    print(f"read {sum(len(text.tokens) for text in corpus.read)} tokens of {len(corpus.read)} chats", flush=True)

    start = opening(tokenizer)
    asked = dict.fromkeys(turn["content"] for chat in chats for turn in chat if turn["role"] == "user")
    questions = [encode(tokenizer, [{"role": "user", "content": content}])[len(start) :] for content in asked]
    questions = [question for question in questions if len(question) <= WRITTEN_TOKENS // 2]
    turn_ends = torch.tensor(model.generation_config.eos_token_id)
    cache = Cache(len(start) + WRITTEN_TOKENS)
    round_seconds = 0.0
    while not corpus.written or time.process_time() - began + round_seconds / 2 < seconds:
        round_began = time.process_time()
        done = len(corpus.written)
        corpus.written.extend(write(model, cache, start, questions[done : done + WRITTEN_AT_ONCE], turn_ends))
        round_seconds = time.process_time() - round_began
        print(f"wrote {len(corpus.written) * WRITTEN_TOKENS} tokens by {time.process_time() - began:.0f} s", flush=True)
    return corpus
