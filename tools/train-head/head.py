"""A multi-token prediction head in the form of Qwen3.5's, with a layer of the model's own family."""

import copy
from typing import Any

import torch
from corpus import Attend, Text, causal
from torch import Tensor, nn


class Head(nn.Module):  # type: ignore[misc]
    """Takes the model's last state at position i with token i + 1, and predicts the state at position i + 1."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        decoder = model.get_decoder()
        width = decoder.config.hidden_size
        self.pre_fc_norm_embedding = type(decoder.norm)(width, decoder.config.rms_norm_eps)
        self.pre_fc_norm_hidden = copy.deepcopy(self.pre_fc_norm_embedding)
        self.fc = nn.Linear(2 * width, width, bias=False)
        self.layers = nn.ModuleList([copy.deepcopy(decoder.layers[-1])])
        self.norm = copy.deepcopy(decoder.norm)
        self.float().requires_grad_()
        self.shared = (decoder,)  # In a tuple, so that it is neither trained nor saved.

    def inputs(self, states: Tensor, tokens: Tensor) -> Tensor:
        embedded = self.shared[0].embed_tokens(tokens).float()
        return torch.cat([self.pre_fc_norm_embedding(embedded), self.pre_fc_norm_hidden(states.float())], -1)

    def forward(self, states: Tensor, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        joined = self.fc(self.inputs(states, tokens)).float()
        rotation = self.shared[0].rotary_emb(joined, positions[None])
        return self.norm(self.layers[0](joined, position_embeddings=rotation, attend=attend))

    def fit_projection(self, texts: list[Text]) -> None:
        """Sets `fc` by least squares, so that the copied layer starts with inputs like those that it has in the model."""
        decoder = self.shared[0]
        wanted: list[Tensor] = []
        hook = decoder.layers[-1].register_forward_pre_hook(lambda _, arguments: wanted.append(arguments[0]))
        tokens, states = (torch.stack(column) for column in zip(*texts))
        with torch.no_grad():
            decoder(tokens, use_cache=False, attend=causal)
            hook.remove()
            given = self.inputs(states[:, :-1], tokens[:, 1:]).flatten(0, 1).double()
            target = wanted[0][:, 1:].flatten(0, 1).double()
            # A few tokens have huge states, which would decide the fit.
            sizes = target.norm(dim=-1, keepdim=True)
            target *= sizes.median() / sizes
            ridge = 0.1 * len(given) * torch.eye(given.shape[1])
            self.fc.weight.copy_(torch.linalg.solve(given.T @ given + ridge, given.T @ target).T)


class Levels:
    """Attends as a head does when it drafts: a guess sees the true states before it, and the guesses on its path."""

    def __init__(self, starts: Tensor) -> None:
        self.starts = starts
        """The entries of the first level from which the later levels go on."""
        self.keys: list[Tensor] = []
        self.values: list[Tensor] = []

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        self.keys.append(keys)
        self.values.append(values)
        if len(self.keys) == 1:
            return causal(layer, queries, keys, values, scale)
        before = torch.arange(self.keys[0].shape[2]) <= self.starts[:, None]
        on_path = torch.eye(len(self.starts), dtype=torch.bool).repeat(1, len(self.keys) - 1)
        return nn.functional.scaled_dot_product_attention(
            queries,
            torch.cat(self.keys, 2),
            torch.cat(self.values, 2),
            torch.cat([before, on_path], 1),
            scale=scale,
            enable_gqa=True,
        )
