"""Picks each token exactly as `generate` does."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList
from transformers.generation.utils import GenerateDecoderOnlyOutput

from ._runner import CACHE_FIELD


class Sequences:
    """A batch that grows by one token in every row at a time.

    Processors, stopping criteria, the streamer and the random generator get the calls that `generate` would make, in
    its order, and never see a rejected guess. So those that keep state work too.
    """

    def __init__(
        self,
        input_ids: Tensor,
        processors: LogitsProcessorList,
        criteria: StoppingCriteriaList,
        config: Any,
        streamer: Any,
    ) -> None:
        self.ids = input_ids
        self.finished: list[bool] = [False] * len(input_ids)
        has_end_tokens = any(hasattr(criterion, "eos_token_id") for criterion in criteria)
        # Without end tokens, `generate` lets a finished row run on.
        self.pad_token: int | None = int(config._pad_token_tensor) if has_end_tokens else None
        self._config: GenerationConfig = config
        self._processors = processors
        self._criteria = criteria
        self._streamer = streamer
        self._finished = torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)
        self._scores: Any = () if config.return_dict_in_generate and config.output_scores else None
        self._logits: Any = () if config.return_dict_in_generate and config.output_logits else None

    @property
    def are_finished(self) -> bool:
        return all(self.finished)

    @property
    def remaining(self) -> int:
        """The most tokens that may still come."""
        return int(self._criteria.max_length - self.ids.shape[1])

    def append(self, logits: Tensor) -> list[int]:
        """Picks a token for each row from `[rows, vocabulary]` logits."""
        logits = logits.to(copy=True, dtype=torch.float32, device=self.ids.device)
        scores = self._processors(self.ids, logits)
        if self._scores is not None:
            self._scores += (scores,)
        if self._logits is not None:
            self._logits += (logits,)

        tokens = torch.multinomial(scores.softmax(-1), 1)[:, 0] if self._config.do_sample else scores.argmax(-1)
        if self.pad_token is not None:
            tokens = tokens.masked_fill(self._finished, self.pad_token)
        self.ids = torch.cat([self.ids, tokens[:, None]], dim=-1)
        self._finished = self._finished | self._criteria(self.ids, self._scores)

        picked, finished = torch.stack([tokens, self._finished.long()]).cpu()
        self.finished = finished.bool().tolist()
        if self._streamer is not None:
            self._streamer.put(picked)
        return list(picked.tolist())

    def finish(self, cache: Any) -> Any:
        """Ends the stream, and returns what `generate` would."""
        if self._streamer is not None:
            self._streamer.end()
        if not self._config.return_dict_in_generate:
            return self.ids
        fields = {"sequences": self.ids, "scores": self._scores, "logits": self._logits, CACHE_FIELD: cache}
        return GenerateDecoderOnlyOutput(**fields)
