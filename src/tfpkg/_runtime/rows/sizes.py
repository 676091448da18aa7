"""The arithmetic that a graph does on shapes, worked out for any number of rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from tfpkg._runtime.rows.steps import Step

# What an unknown op raises, and so does None for a shape, a size or a constant.
UNKNOWN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_MOST = 254  # As many as a tensor can have axes.


class Open(Enum):
    """An integer that only a run tells."""

    FREE = "has nothing to do with the rows"
    ROWS = "is the number of rows"
    MULTIPLE = "is that number times a free one"
    OTHER = "follows from the number of rows in some other way"


Size: TypeAlias = int | Open
COUNTED = frozenset({Open.ROWS, Open.MULTIPLE, Open.OTHER})


class Sizes:
    """What is known of the tensors that depend on no row, but may on the number of rows."""

    def __init__(self, shape: Callable[[Any], Any], integers: Callable[[Any], Any]) -> None:
        self._shape, self._integers = shape, integers
        self.found: dict[Any, Sequence[Size] | None] = {}
        """None stands for a tensor of which it is known only that it follows from that number."""

    def is_counted(self, tensor: Any) -> bool:
        """Whether a tensor would differ with the number of rows."""
        values = self.found.get(tensor, ())
        return values is None or not COUNTED.isdisjoint(values)

    def of(self, tensor: Any) -> Any:
        """A small tensor's values, flat."""
        if tensor in self.found:
            return self.found[tensor]
        return self._integers(tensor) or [Open.FREE] * self._count(tensor)

    def measure(self, op: Step, axis: int, rows: Open) -> None:
        """Follow an op that gives the shape, the rank or the size of a tensor with rows."""
        self.found[op.outputs[0]] = None
        with suppress(*UNKNOWN):
            sizes = enumerate(self._shape(op.inputs[0]))
            shape = [rows if a == axis else Open.FREE if n is None else n for a, n in sizes]
            others: dict[str, Any] = {"RANK": [len(shape)], "SIZE": [_product(shape)]}
            self.found[op.outputs[0]] = others.get(op.type.upper(), shape)

    def compute(self, op: Step, operands: Sequence[Any]) -> None:
        """Follow any other op, as far as that can be done."""
        counted = any(map(self.is_counted, operands))
        for tensor in op.outputs:
            self.found.pop(tensor, None)
        self.found |= dict.fromkeys(op.outputs if counted else ())
        if not any(tensor in self.found or self._integers(tensor) for tensor in operands):
            return
        with suppress(*UNKNOWN):
            count = self._count(op.outputs[0])
            is_flat = all(len(self._shape(t)) < 2 for t in (*operands, *op.outputs))
            values = _result(op, [*map(self.of, operands)], is_flat=is_flat)
            if len(values) == count * len(op.outputs):
                self.found |= {t: values[i * count :][:count] for i, t in enumerate(op.outputs)}

    def _count(self, tensor: Any) -> int:
        if (count := math.prod(self._shape(tensor))) > _MOST:
            raise LookupError("no shape is as long")
        return int(count)


def _result(op: Step, operands: list[Any], *, is_flat: bool) -> Any:
    if op.kind == "reshape":
        return operands[0]
    if op.kind in ("concat", "pack") and (is_flat or op.option("axis") == 0):
        parts = operands[:-1] if op.type == "ConcatV2" else operands
        return [size for part in parts for size in part]
    match op.kind if is_flat else None:
        case "broadcast" if operands:
            arrays = (np.array(sizes, object) for sizes in operands)
            return [_element(op.type.upper(), sizes) for sizes in np.broadcast(*arrays)]
        case "" if op.type == "BROADCAST_ARGS":
            pairs = zip_longest(*map(reversed, operands), fillvalue=1)
            return [a if b == 1 else b if a in (1, b) else _any([a, b]) for a, b in pairs][::-1]
        case "hand_on":
            choices = zip(*operands, strict=True)
            return [sizes[0] if len(set(sizes)) == 1 else _any(sizes) for sizes in choices]
        case "gather":
            return [operands[0][index] for index in operands[1]]
        case "strided_slice":
            sizes, (begin,), (end,), (step,) = operands
            if op.option("shrink_axis_mask"):
                return [sizes[begin]]
            begin = None if op.option("begin_mask") else begin
            return sizes[begin : None if op.option("end_mask") else end : step]
        case "slice":
            sizes, (begin,), (length,) = operands
            return sizes[begin : None if length < 0 else begin + length]
        case "unpack":
            return operands[0]
        case "reduce" if op.type.upper().endswith("PROD"):
            return [_product(operands[0])]
        case "" if op.type == "UNSORTED_SEGMENT_PROD":  # The converter's einsum merges axes so.
            parts = list(zip(operands[0], map(int, operands[1]), strict=True))
            return [
                _product([n for n, at in parts if at == k]) for k in range(*operands[2])[:_MOST]
            ]
        case "fill" if op.type.upper() == "FILL":
            return operands[1] * min(math.prod(operands[0]), _MOST)
        case "range":
            return [*range(*operands[0], *operands[1], *operands[2])[:_MOST]]
    raise LookupError(op.name)


def _element(name: str, sizes: Any) -> Size:
    if name in ("CAST", "IDENTITY", "MUL"):
        return _product(sizes)
    if name in ("ADD", "ADDV2", "SUB") and not any(isinstance(size, Open) for size in sizes):
        return int(sizes[0] - sizes[1] if name == "SUB" else sum(sizes))
    return _any(sizes)


def _product(sizes: Sequence[Any]) -> Size:
    if not any(isinstance(size, Open) for size in sizes):
        return int(math.prod(sizes))
    if [size for size in sizes if size != 1] == [Open.ROWS]:
        return Open.ROWS
    is_multiple = [size for size in sizes if size in COUNTED] in ([Open.ROWS], [Open.MULTIPLE])
    return Open.MULTIPLE if is_multiple else _any(sizes)


def _any(sizes: Sequence[Size]) -> Open:
    """What is known of any function of these."""
    return Open.FREE if COUNTED.isdisjoint(sizes) else Open.OTHER
