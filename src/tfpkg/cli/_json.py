"""Tensors as JSON, in and out. Bytes that are not text are `{"b64": ...}`, as in TF Serving."""

from __future__ import annotations

import base64
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidArgumentError

MAX_DEPTH = 32  # As many axes as numpy 1 allows.
_KINDS = {
    int: "numbers",
    float: "numbers",
    bool: "booleans",
    str: "strings",
    bytes: "strings",
    list: "lists",
}


def parse(text: str | bytes, name: str) -> object:
    """An object of arrays by input name, or one array."""
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=_float)
    except RecursionError:
        raise _too_deep(name) from None
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{name} is not .npy, .npz or JSON in UTF-8") from None
    except json.JSONDecodeError as error:
        found = repr(rest) if (rest := error.doc[error.pos :][:20]) else "the end"
        raise InvalidArgumentError(
            f"{name} is not valid JSON: {error.msg.lower().removesuffix(' at')} "
            f"at line {error.lineno}, column {error.colno}, but found {found}"
        ) from None
    except ValueError as error:
        raise InvalidArgumentError(f"{name} is not usable JSON: {error}") from None
    for key, item in value.items() if isinstance(value, dict) else [("", value)]:
        _check_array(item, key, name)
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


def _check_array(value: object, key: str, name: str) -> None:
    """Refuse all but a rectangular array of one kind, and say where it stops being one."""
    shape: list[int] = []
    level: list[Any] = [value]

    def refuse(is_odd: Callable[[Any], bool], advice: str) -> NoReturn:
        index, item = next((index, item) for index, item in enumerate(level) if is_odd(item))
        place = key + "".join(f"[{i}]" for i in np.unravel_index(index, shape or [1])[: len(shape)])
        raise InvalidArgumentError(f"{name} has {_shown(item)} at {place or 'the top'}; {advice}")

    while (types := set(map(type, level))) == {list}:
        if len(shape) == MAX_DEPTH:
            raise _too_deep(name)
        if len(set(map(len, level))) > 1:
            break
        shape.append(len(level[0]))
        level = list(itertools.chain.from_iterable(level))
    if types == {list}:
        refuse(lambda row: len(row) != len(level[0]), f"the first has {len(level[0])}")
    if types - _KINDS.keys():
        refuse(lambda item: type(item) not in _KINDS, "an input holds numbers, booleans or strings")
    if len({_KINDS[kind] for kind in types}) > 1:
        usual = _KINDS[Counter(map(type, level)).most_common(1)[0][0]]
        refuse(lambda item: _KINDS[type(item)] != usual, f"the values around it are {usual}")


def _shown(item: object) -> str:
    if isinstance(item, list):
        return f"a list of {len(item)}"
    return "an object" if isinstance(item, dict | bytes) else f"{json.dumps(item):.40}"


def _too_deep(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} nests lists over the limit of {MAX_DEPTH} deep")
