"""Tensors as JSON, in and out. Bytes that are not text are `{"b64": ...}`, as in TF Serving."""

from __future__ import annotations

import base64
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from tfpkg._native.arrays import Array, convert, kind_of
from tfpkg._tensor_spec import TensorSpec
from tfpkg.errors import InvalidArgumentError

Report = dict[str, Any]  # What a command has found, as `--json` prints it.

MAX_DEPTH = 32  # As many axes as numpy 1 allows.
MAX_MEMORY = 600 << 20
# The bytes that Python comes to hold for each of these marks, by the time that an array is made.
_COSTS = {b",": 54, b"[": 96, b"{": 200, b":": 160, b'"': 88}
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_PIECE = 1 << 16  # How many values are turned into text at a time.
_KINDS = {
    int: "numbers",
    float: "numbers",
    bool: "booleans",
    str: "strings",
    bytes: "strings",
    list: "lists",
}


def parse(text: str | bytes, name: str) -> object:
    """Any JSON value, if its Python objects fit in memory."""
    if isinstance(text, bytes) and sum(text.count(m) * n for m, n in _COSTS.items()) > MAX_MEMORY:
        raise InvalidArgumentError(
            f"{name} holds so many values that reading it as JSON would take over "
            f"{MAX_MEMORY >> 20} MiB of memory; save it as .npy or .npz, or split it"
        )
    try:
        return json.loads(text, object_pairs_hook=_object, parse_float=_float)
    except RecursionError:
        raise _too_deep(name) from None
    except UnicodeDecodeError:
        raise InvalidArgumentError(
            f"{name} is not .npy, .npz or JSON in UTF-8, nor a picture or a sound"
        ) from None
    except json.JSONDecodeError as error:
        found = repr(rest) if (rest := error.doc[error.pos :][:20]) else "the end"
        raise InvalidArgumentError(
            f"{name} is not valid JSON: {error.msg.lower().removesuffix(' at')} "
            f"at line {error.lineno}, column {error.colno}, but found {found}"
        ) from None
    except ValueError as error:
        raise InvalidArgumentError(f"{name} is not usable JSON: {error}") from None


def as_input(value: object, spec: TensorSpec, key: str, name: str) -> object:
    """A parsed value as an input takes it, in any spelling that `dump` gives a value of its type.

    `key` and `name` say where the value stood, and in what.
    """
    kind = kind_of(spec.dtype) if spec.dtype is not None else "O"
    shape, leaves = _flatten(value, key, name, spelled=kind in "fc")
    # Only the declared rank tells a complex number's two parts from two real numbers.
    if kind == "c" and spec.shape is not None and shape[len(spec.shape) :] == [2]:
        return convert(leaves, np.dtype(float), name).view(complex).reshape(shape[:-1])
    is_text = bool(leaves) and isinstance(leaves[0], str | bytes)
    return np.array(leaves, object if is_text else None).reshape(shape)


def dump(members: Mapping[str, Array | str | float]) -> Iterator[str]:
    """One line of strictly valid JSON, in pieces, so that no large array is held as text."""
    yield "{"
    for index, (name, value) in enumerate(members.items()):
        yield f"{', ' * bool(index)}{json.dumps(name)}: "
        yield from _pieces(value) if isinstance(value, np.ndarray) else [json.dumps(value)]
    yield "}\n"


def dump_rows(members: Mapping[str, Array]) -> Iterator[str]:
    """A line for each row of some arrays."""
    count = len(next(iter(members.values())))
    step = max(1, _PIECE * count // sum(array.size for array in members.values()))
    for start in range(0, count, step):
        columns = [_listed(array[start : start + step]) for array in members.values()]
        for row in zip(*columns, strict=True):
            yield _ENCODER.encode(dict(zip(members, row, strict=True))) + "\n"


def _pieces(array: Array) -> Iterator[str]:
    if array.size <= _PIECE:
        yield _ENCODER.encode(_listed(array))
        return
    rows = _PIECE * len(array) // array.size
    for start in range(0, len(array), rows or 1):
        yield ", " if start else "["
        if rows:
            yield next(_pieces(array[start : start + rows]))[1:-1]
        else:
            yield from _pieces(array[start])
    yield "]"


def number(value: float) -> float | str:
    """JSON has no NaN or infinity, so those become the strings that protobuf's JSON uses."""
    return value if math.isfinite(value) else json.dumps(value)


def _listed(array: Array) -> Any:
    """Nested lists, with an object for each record and with non-finite numbers spelled out."""
    items: list[Any]
    if names := array.dtype.names:
        fields = (_listed(array[name].ravel()) for name in names)
        items = [dict(zip(names, each, strict=True)) for each in zip(*fields, strict=True)]
    elif array.dtype.kind == "f" and not np.isfinite(array).all():
        items = [number(value) for value in array.ravel().tolist()]
    else:
        return array.tolist()
    return np.array(items, object).reshape(array.shape).tolist()


def _encode(value: bytes | complex) -> object:
    if isinstance(value, complex):
        return [number(value.real), number(value.imag)]
    assert isinstance(value, bytes)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(value).decode()}


_ENCODER = json.JSONEncoder(allow_nan=False, default=_encode)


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


def _flatten(value: object, key: str, name: str, *, spelled: bool) -> tuple[list[int], list[Any]]:
    """The shape and the values of a rectangular array of one kind. Anything else raises."""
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
        level = level[0] if len(level) == 1 else list(itertools.chain.from_iterable(level))
    if spelled and str in types:
        level = [_NON_FINITE.get(item, item) if type(item) is str else item for item in level]
        types = set(map(type, level))
    if types == {list}:
        refuse(lambda row: len(row) != len(level[0]), f"the first has {len(level[0])}")
    if types - _KINDS.keys():
        refuse(lambda item: type(item) not in _KINDS, "an input holds numbers, booleans or strings")
    if len({_KINDS[kind] for kind in types}) > 1:
        usual = _KINDS[Counter(map(type, level)).most_common(1)[0][0]]
        refuse(lambda item: _KINDS[type(item)] != usual, f"the values around it are {usual}")
    return shape, level


def _shown(item: object) -> str:
    if isinstance(item, list):
        return f"a list of {len(item)}"
    return "an object" if isinstance(item, dict | bytes) else f"{json.dumps(item):.40}"


def _too_deep(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} nests lists over the limit of {MAX_DEPTH} deep")
