"""Where each kind of op takes the axes of its operands."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfpkg._runtime.rows.sizes import COUNTED, Open
from tfpkg._runtime.rows.steps import Step

_Targets: TypeAlias = tuple[Mapping[int, Sequence[int | None]], Iterable[int]]
_ANY_SIZE = 2**31 - 1


class RowAxis(NamedTuple):
    """Where the rows lie in a tensor. A reshape may have merged other axes into theirs."""

    axis: int = 0
    outer: int = 1
    inner: int | None = 1  # None if an open axis is among them.


def merged(
    op: Step, place: RowAxis, shapes: list[Any], result: Any, constant: Callable[[int], Any]
) -> RowAxis | None:
    """Where the rows are once an op has regrouped its first operand. None if it may spread them."""
    old, name = shapes[0], op.type.upper()
    if op.kind == "blocks":  # Each block of a picture becomes a batch of its own, or the reverse.
        blocks = math.prod(constant(1))
        if name.startswith("SPACE"):
            return place._replace(outer=place.outer * blocks)
        return None if place.outer % blocks else place._replace(outer=place.outer // blocks)
    if op.kind == "dense":
        flat = (*result[:-1], shapes[1][-1])
        fits = flat[:-1] == old[:-1] and old[-1] in (None, flat[-1])
        return place if fits else _reshaped(place, old, flat, lambda: [-1])
    if name != "RESHAPE" and old.count(None) > 1:  # Axes of one value come or go.
        before, after = ([a for a, n in enumerate(shape) if n != 1] for shape in (old, result))
        return place._replace(axis=dict(zip(before, after, strict=True))[place.axis])
    return _reshaped(place, old, result, lambda: constant(1) if name == "RESHAPE" else None)


def _reshaped(place: RowAxis, old: Any, new: Any, asked: Callable[[], Any]) -> RowAxis | None:
    later = [*old[place.axis + 1 :], place.inner]
    before, after = math.prod(old[: place.axis]) * place.outer, math.prod(filter(None, later))
    if None not in later and new.count(None) <= 1:
        for axis in [new.index(None)] if None in new else range(len(new)):
            left, right = math.prod(new[:axis]), math.prod(new[axis + 1 :])
            if not before % left and not after % right:
                return RowAxis(axis, before // left, after // right)
    elif before == 1:  # Each row is one run of values, which the first axis alone may cut up.
        first, *others = asked()
        if first == Open.ROWS and COUNTED.isdisjoint(others):
            return RowAxis()
        whole = not after % math.prod(new[1:]) if first == -1 else first == Open.MULTIPLE
        if whole and COUNTED.isdisjoint(others):
            return RowAxis(inner=None)
    return None


def targets(op: Step, shapes: list[Any], rank: int, constant: Callable[[int], Any]) -> _Targets:
    """For each operand, the result's axis that each of its axes becomes, or None if it is used up.

    Then the result's axes along which the op moves or combines values.
    """
    same, count = range(rank), len(shapes)

    def without(axes: Iterable[int], kept: Iterable[int]) -> list[int | None]:
        gone, rest = {axis % len(shapes[0]) for axis in axes}, iter(kept)
        return [None if axis in gone else next(rest) for axis in range(len(shapes[0]))]

    match op.kind:
        case "broadcast":
            return {i: range(rank - len(shape), rank) for i, shape in enumerate(shapes)}, ()
        case "broadcast_to":
            own = range(rank - len(shapes[0]), rank)
            sizes = zip(own, shapes[0], strict=True)
            return {0: own, 1: same}, [a for a, n in sizes if constant(1)[a] not in (n, Open.ROWS)]
        case "aligned":
            return {i: range(len(shape)) for i, shape in enumerate(shapes)}, ()
        case "reshape" | "fill":
            return {0: same}, ()
        case "first_axis" | "blocks" | "deconvolution":
            operands = (0, 2) if op.kind == "deconvolution" else (0,)
            return dict.fromkeys(operands, (0, *[None] * rank)), ()
        case "recurrent":
            return {0: same}, [0 if op.option("time_major") else 1, -1]
        case "batch_norm":
            return {0: same}, same if op.option("is_training") else same[1:]
        case "last_axis" | "last_two_axes":
            return {0: same}, [-1] if op.kind == "last_axis" else [-2, -1]
        case "along":
            return {0: same}, constant(count - 1)
        case "split":
            return {1: same}, constant(0)
        case "concat":
            return {i: range(len(shape)) for i, shape in enumerate(shapes)}, [op.option("axis")]
        case "pad":
            return {0: same}, [i // 2 for i, width in enumerate(constant(1)) if width]
        case "tile":
            pairs = enumerate(zip(constant(1), shapes[0], strict=True))
            return {0: same, 1: same}, [
                a for a, (n, size) in pairs if n != 1 and (n, size) != (Open.ROWS, 1)
            ]
        case "slice":
            cuts = enumerate(zip(constant(1), constant(2), shapes[0], strict=True))
            return {0: same, 2: same}, [
                a for a, (at, n, size) in cuts if at or n not in (-1, size, Open.ROWS)
            ]
        case "update":
            cuts = enumerate(zip(constant(2), *shapes[:2], strict=True))
            return {0: same, 1: same}, [a for a, (at, size, n) in cuts if at or n != size]
        case "strided_slice":
            return _strided(op, shapes[0], *map(constant, (1, 2, 3)))
        case "reduce" | "unpack":
            axes = constant(1) if op.kind == "reduce" else [op.option("axis")]
            kept = [a for a in same if rank < len(shapes[0]) or not {a, a - rank} & {*axes}]
            return {0: without(axes, kept)}, ()
        case "pack" | "one_hot":
            kept = [axis for axis in same if axis != op.option("axis") % rank]
            return dict.fromkeys(range(count if op.kind == "pack" else 1), kept), ()
        case "transpose":
            order = [axis % rank for axis in constant(1)]
            return {0: [order.index(axis) for axis in same]}, ()
        case "gather":
            ids, batch = len(shapes[1]), op.option("batch_dims")
            axis, batch = op.option("axis") % (len(shapes[0]) or 1), batch + ids * (batch < 0)
            end = axis + ids - batch
            table = [*range(axis), None, *range(end, rank)]
            return {0: table, 1: [*range(batch), *range(axis, end)]}, ()
        case "dense":
            return {0: [*same[:-1], None], 1: [rank - 1, None]}, ()
        case "matmul":
            left = "...ji" if op.option("adj_x") else "...ij"
            return _einsum(f"{left},...{'kj' if op.option('adj_y') else 'jk'}->...ik", shapes, rank)
        case "einsum":
            return _einsum(op.option("equation").decode(), shapes, rank)
    raise LookupError(op.name)


def _einsum(equation: str, shapes: list[Any], rank: int) -> _Targets:
    def labels(term: str, rank: int) -> list[Any]:
        head, _, tail = term.partition("...")
        return [*head, *range(len(head + tail) - rank, 0), *tail]

    *terms, result = re.split(",|->", equation)
    axes = {label: axis for axis, label in enumerate(labels(result, rank))}
    operands = [labels(term, len(shape)) for term, shape in zip(terms, shapes, strict=True)]
    return {
        i: [axes.get(label) if each.count(label) == 1 else None for label in each]
        for i, each in enumerate(operands)
    }, ()


def _strided(op: Step, shape: Any, *bounds: list[int]) -> _Targets:
    masks = [
        op.option(f"{m}_mask") for m in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    ]
    places, across, axis = list[int | None](), [], 0
    for i, (begin, end, step) in enumerate(zip(*bounds, strict=True)):
        from_start, to_end, ellipsis, new, shrink = (mask >> i & 1 for mask in masks)
        if ellipsis:
            later = sum(not masks[3] >> j & 1 for j in range(i + 1, len(bounds[0])))
            places += range(axis, axis := axis + len(shape) - len(places) - later)
        elif shrink and not new:
            places.append(None)
        else:
            if not new:
                whole = range(shape[len(places)] or _ANY_SIZE)
                cut = None if from_start else begin, None if to_end else end, step
                across += [axis] * (Open.FREE in cut or whole[slice(*cut)] != whole)
                places.append(axis)
            axis += 1
    return {0: [*places, *range(axis, axis + len(shape) - len(places))]}, across
