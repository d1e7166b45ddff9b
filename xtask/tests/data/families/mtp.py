"""Qwen3.5's head that predicts further tokens. Checkpoints store it under `mtp.`, and transformers does not save it."""

from typing import Any

import torch
from torch import Tensor, nn

DEPTH = 3
Chain = list[tuple[int, float]]


class Head(nn.Module):  # type: ignore[misc]
    """Takes the model's normalised last state at position i with token i + 1, and predicts token i + 2."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        text = model.get_decoder()
        width, norm = text.config.hidden_size, type(text.norm)
        self.pre_fc_norm_embedding, self.pre_fc_norm_hidden, self.norm = norm(width), norm(width), norm(width)
        self.fc = nn.Linear(2 * width, width, bias=False)
        self.layers = nn.ModuleList([type(text.layers[-1])(text.config, len(text.layers) - 1)])
        self.shared = (text, model.lm_head)  # A tuple, so that they are not saved again.

    def forward(self, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        text, lm_head = self.shared
        embedded = self.pre_fc_norm_embedding(text.embed_tokens(tokens))
        joined = self.fc(torch.cat([embedded, self.pre_fc_norm_hidden(states)], -1))
        count = tokens.shape[1]
        rotation = text.rotary_emb(joined, torch.arange(count).expand(3, len(tokens), count))
        causal = torch.full((1, 1, count, count), -torch.inf).triu(1)
        out = self.norm(self.layers[0](joined, position_embeddings=rotation, attention_mask=causal))
        return out, lm_head(out)

    def target_states(self, ids: Tensor) -> Tensor:
        states: Tensor = self.shared[0](ids, use_cache=False).last_hidden_state
        return states


def fit(head: Head, texts: list[list[int]], rounds: int = 30) -> None:
    """Half teaches the head these texts, so that it guesses both right and wrong, and a wiring fault shows."""
    ids = [torch.tensor([text]) for text in texts]
    states = [head.target_states(tokens) for tokens in ids]
    optimiser = torch.optim.Adam(head.parameters(), 4e-3)
    with torch.enable_grad():
        for _ in range(rounds):
            optimiser.zero_grad()
            for tokens, state in zip(ids, states, strict=True):
                out, logits = head(state[:, :-2], tokens[:, 1:-1])
                loss = nn.functional.cross_entropy(logits[0], tokens[0, 2:])
                (loss + 4 * nn.functional.mse_loss(out, state[:, 1:-1])).backward()
            optimiser.step()
    for tensor in head.parameters():
        tensor.copy_(tensor.bfloat16())


def chain(head: Head, states: Tensor, ids: Tensor) -> Chain:
    """The best guesses after `ids`, with their log-probabilities. A later guess takes the head's own state."""
    states, tokens, guesses = states[:, : ids.shape[1] - 1], ids[:, 1:], []
    for _ in range(DEPTH):
        out, logits = head(states, tokens)
        logprob, token = logits[0, -1].log_softmax(-1).max(0)
        guesses.append((token.item(), round(logprob.item(), 5)))
        states, tokens = torch.cat([states, out[:, -1:]], 1), torch.cat([tokens, token.view(1, 1)], 1)
    return guesses


def chains(head: Head, prompt: list[int], answer: list[int]) -> list[Chain]:
    """Entry i is the chain that follows token i of the answer."""
    ids = torch.tensor([prompt + answer])
    states = head.target_states(ids)
    return [chain(head, states, ids[:, : len(prompt) + 1 + index]) for index in range(len(answer))]
