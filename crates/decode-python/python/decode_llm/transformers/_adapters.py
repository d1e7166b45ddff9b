"""PEFT's settings for one call of `generate`, which it hands to its layers through hooks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any


def has_activated_lora(model: Any) -> bool:
    return bool(_layers_given(model, "alora_offsets"))


@contextmanager
def adapters_following(model: Any, count: int, origins: Callable[[], Sequence[int]]) -> Iterator[None]:
    """Gives each row of a call its adapter. `adapter_names` is for `count` rows, and `origins` says which are left."""

    def select(_layer: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        names = kwargs["adapter_names"]
        if len(names) != count:
            raise ValueError(
                f"`adapter_names` has {len(names)} names for {count} beams; "
                "give one for each prompt, and pass `num_beams` to `generate` itself"
            )
        return args, kwargs | {"adapter_names": [names[row] for row in origins()]}

    with ExitStack() as hooks:
        for layer in _layers_given(model, "adapter_names"):
            hooks.enter_context(layer.register_forward_pre_hook(select, with_kwargs=True))
        yield


def _layers_given(model: Any, setting: str) -> list[Any]:
    if not hasattr(model, "peft_config"):
        return []
    return [
        layer
        for layer in model.modules()
        if any(setting in getattr(hook, "keywords", ()) for hook in layer._forward_pre_hooks.values())
    ]
