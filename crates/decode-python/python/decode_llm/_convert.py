"""Converts the arguments that the extension cannot read in place, where that loses nothing."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Array(Protocol):
    """An array of numpy's, or a tensor."""

    def __array__(self) -> NDArray[Any]: ...


Ids: TypeAlias = Sequence[SupportsIndex] | Array

# OpenAI's client adds these to a message when it parses or streams one. They repeat what the model wrote.
_CLIENTS_OWN_FIELDS = {"parsed": True, "tool_calls": {"__all__": {"index": True, "function": {"parsed_arguments"}}}}


def floats(name: str, value: Any, ndim: int) -> NDArray[np.float32]:
    array = _array(name, value, ndim)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise TypeError(f"{name} has dtype {array.dtype}; it must be float32 or float16")
    with np.errstate(over="ignore"):
        converted: NDArray[np.float32] = np.require(array, np.float32, ["C", "A"])
    # Python's own floats have no narrower form that the caller could have passed.
    if np.can_cast(array.dtype, np.float32) or isinstance(value, list | tuple):
        return converted
    if not np.array_equal(converted, array, equal_nan=True):
        raise TypeError(f"{name} has dtype {array.dtype}, and float32 would round it; pass .astype('float32')")
    return converted


def integers(name: str, value: Any, ndim: int) -> NDArray[np.int64]:
    array = _array(name, value, ndim)
    if array.size > 0:
        if array.dtype.kind not in "iu":
            raise TypeError(f"{name} has dtype {array.dtype}; it must hold integers of at most 64 bits")
        if array.dtype.kind == "u" and int(array.max()) >= 2**63:
            raise ValueError(f"{name} holds {array.max()}, which is out of range")
    converted: NDArray[np.int64] = np.require(array, np.int64, ["C", "A"])
    return converted


def mask_words(value: Any, width: int) -> NDArray[np.int32]:
    """A mask over `width` tokens, in which token t is bit t % 32 of word t // 32."""
    array = _array("mask", value, 1)
    words = math.ceil(width / 32)
    if array.dtype == np.bool_:
        if len(array) != width:
            raise ValueError(f"mask has shape {array.shape} and the row has {width} logits; they must agree")
        return np.packbits(np.pad(array, (0, 32 * words - width)), bitorder="little").view("<i4").astype(np.int32)
    if array.dtype.name not in ("int32", "uint32"):
        raise TypeError(f"mask has dtype {array.dtype}; it must be bool, or int32 with a bit for each token")
    if len(array) != words:
        raise ValueError(f"mask has shape {array.shape}; as bits, {width} tokens take {words} words")
    return array.astype(np.int32)


def to_json(name: str, value: Any) -> str:
    return json.dumps(plain(name, value))


def _array(name: str, value: Any, ndim: int) -> NDArray[Any]:
    try:
        array = np.asarray(_without_tensors(value))
    except ValueError as error:
        raise ValueError(f"{name} has no regular shape: {error}") from error
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error
    if array.ndim != ndim:
        raise ValueError(f"{name} has shape {array.shape}; it must have {ndim} dimension{'s' * (ndim > 1)}")
    return array


def _without_tensors(value: Any) -> Any:
    """Numpy cannot read a torch tensor that is on a GPU, has a gradient, or has a narrow type such as bfloat16."""
    torch = sys.modules.get("torch")
    if torch is None:
        return value
    if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
        return [_without_tensors(item) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    is_narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if is_narrow else value).numpy(force=True)


def plain(name: str, value: Any) -> Any:
    """`value` in the types that JSON has."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such numbers. The crates read "-inf", and refuse the others by name.
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {plain(name, key): plain(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(name, item) for item in value]
    # Pydantic's models stand for their schemas. Their instances, such as OpenAI's messages, stand for their fields.
    if isinstance(value, type):
        if hasattr(value, "model_json_schema"):
            return plain(name, value.model_json_schema())
    elif hasattr(value, "model_dump"):
        left_out = _CLIENTS_OWN_FIELDS if hasattr(value, "role") else None
        return plain(name, value.model_dump(mode="json", exclude_none=True, exclude=left_out))
    elif hasattr(value, "tolist"):
        return plain(name, value.tolist())
    kinds = "lists, dicts, strings, numbers, arrays and pydantic models"
    raise TypeError(f"{name} holds a {type(value).__name__}; use {kinds}")
