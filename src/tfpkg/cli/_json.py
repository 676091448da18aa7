"""Tensors as JSON, in and out. Bytes that are not text are `{"b64": ...}`, as in TF Serving."""

from __future__ import annotations

import base64
import json
import math
from typing import Any

import numpy as np

from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidArgumentError

MAX_DEPTH = 32  # As many axes as numpy 1 allows.


def parse(text: str | bytes, name: str) -> object:
    """An object of arrays by input name, or one array."""
    too_deep = InvalidArgumentError(f"{name} nests lists over the limit of {MAX_DEPTH} deep")
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=_float)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{name} is not .npy, .npz or JSON in UTF-8") from None
    except json.JSONDecodeError as error:
        found = repr(rest[:20]) if (rest := error.doc[error.pos :][:20]) else "the end"
        raise InvalidArgumentError(
            f"{name} is not valid JSON: {error.msg.lower().removesuffix(' at')} "
            f"at line {error.lineno}, column {error.colno}, but found {found}"
        ) from None
    except ValueError as error:
        raise InvalidArgumentError(f"{name} is not usable JSON: {error}") from None
    if any(
        _depth(item) > MAX_DEPTH for item in (value.values() if type(value) is dict else [value])
    ):
        raise too_deep
    return value


def dumps(outputs: dict[str, Array]) -> str:
    """One line of strictly valid JSON."""
    lists = {name: _spell_non_finite(array).tolist() for name, array in outputs.items()}
    return json.dumps(lists, allow_nan=False, default=_encode)


def number(value: float) -> float | str:
    """JSON has no NaN or infinity, so those become the strings that protobuf's JSON uses."""
    return value if math.isfinite(value) else json.dumps(value)


def _spell_non_finite(array: Array) -> Array:
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array
    return np.array([number(value) for value in array.ravel().tolist()], object).reshape(
        array.shape
    )


def _encode(value: bytes | complex) -> object:
    if isinstance(value, complex):
        return [number(value.real), number(value.imag)]
    assert isinstance(value, bytes)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(value).decode()}


def _object(pairs: list[tuple[str, Any]]) -> object:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    if list(members) == ["b64"] and isinstance(members["b64"], str):
        return base64.b64decode(members["b64"], validate=True)
    return members


def _float(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{text} overflows float64")
    return value


def _depth(value: object) -> int:
    """Only first items are followed, since a list that is not rectangular is refused anyway."""
    depth = 0
    while isinstance(value, list):
        depth, value = depth + 1, value[0] if value else None
    return depth
