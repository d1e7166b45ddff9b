"""Calls a model as `generate` does. This is the one module that uses its private methods."""

from typing import Any

from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel
from transformers.generation.utils import ALL_CACHE_NAMES

# What `generate`'s result calls the cache. It is `past_key_values` in 5.17, and `cache` in 5.27.
CACHE_FIELD: str = ALL_CACHE_NAMES[0]


def with_defaults(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Some `arguments` of `generate` as its own ways of decoding get them: a sharded model turns on `synced_gpus`."""
    return arguments | dict(model._extract_generation_mode_kwargs(custom_generate=None, kwargs={}, **arguments))


def run_own_loop(model: Any, input_ids: Tensor, config: GenerationConfig, **arguments: Any) -> Any:
    """Samples or searches as `generate` does when it has no custom function."""
    loop = model._sample if config.num_beams == 1 else model._beam_search
    return loop(input_ids, generation_config=config, **arguments)


class Runner:
    """A model with the keyword arguments that carry its state from call to call."""

    def __init__(self, model: PreTrainedModel, config: GenerationConfig, kwargs: dict[str, Any]) -> None:
        self.model: Any = model
        self.config = config
        self.kwargs = kwargs
        self._forward = self.model
        if self.model._valid_auto_compile_criteria(kwargs, config):
            self._forward = self.model.get_compiled_call(config.compile_config)

    @property
    def cache_name(self) -> str | None:
        return next((name for name in ALL_CACHE_NAMES if self.kwargs.get(name) is not None), None)

    @property
    def cache(self) -> Any:
        name = self.cache_name
        return None if name is None else self.kwargs[name]

    @property
    def embedded_ids(self) -> int:
        """How many token ids the model can be given. Its rows of logits may be narrower or wider."""
        stated = getattr(self.model.config.get_text_config(decoder=True), "vocab_size", 0)
        return int(max(stated, getattr(self.model.get_input_embeddings(), "num_embeddings", 0)))

    def stop_compiling(self) -> None:
        """A compiled call needs the cache's states to stay where they are, and a rollback moves them."""
        self._forward = self.model

    def prefill(self, input_ids: Tensor) -> Tensor:
        """Evaluates the prompts, and returns the logits after each as `[rows, vocabulary]`."""
        outputs = self.model._prefill(input_ids, self.config, self.kwargs)
        self.advance(outputs, 1)
        logits: Tensor = outputs.logits[:, -1]
        return logits

    def next_inputs(self, input_ids: Tensor) -> dict[str, Any]:
        """The model's arguments for evaluating each row's last token."""
        length = 1 if self.kwargs["use_cache"] else None
        return dict(self.model.prepare_inputs_for_generation(input_ids, next_sequence_length=length, **self.kwargs))

    def forward(self, inputs: dict[str, Any]) -> Any:
        return self._forward(**inputs, return_dict=True)

    def advance(self, outputs: Any, tokens: int) -> None:
        """Takes the cache from `outputs`, and lengthens the masks and positions by `tokens`."""
        # Asked for several at once, transformers repeats the last few token types instead of the last one.
        for _ in range(tokens):
            self.kwargs = self.model._update_model_kwargs_for_generation(
                outputs, self.kwargs, is_encoder_decoder=self.model.config.is_encoder_decoder
            )
