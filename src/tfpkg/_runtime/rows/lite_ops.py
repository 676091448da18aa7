"""A Lite signature, with its loops and branches opened, as the row proof reads it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from tfpkg._runtime.rows.proof import Wiring
from tfpkg._runtime.rows.steps import MOST_NESTED, Function, Step, leading_to, opened
from tfpkg.lite._format.effects import is_time_major
from tfpkg.lite._format.schema import FLEX, Entry, Schema
from tfpkg.lite._format.subgraphs import Op, Subgraph

OPTIONS = {  # In the order of their fields.
    "BATCH_MATMUL": "adj_x adj_y",
    "CONCATENATION": "axis",
    "GATHER": "axis batch_dims",
    "ONE_HOT": "axis",
    "PACK": "values_count axis",
    "STRIDED_SLICE": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "UNPACK": "num axis",
}


def wiring(schema: Schema, entry: Entry) -> Wiring:
    """The ops that lead to an entry's outputs."""
    graph = cache(partial(Subgraph, schema))

    def function(callers: tuple[Any, ...], number: int, arguments: Sequence[Any]) -> Function:
        given, steps = dict(zip(graph(number).inputs, arguments, strict=False)), list[Step]()

        def tensors(indices: list[int]) -> list[Any]:
            return [given.get(index, (callers, number, index)) for index in indices]

        for op in graph(number).ops:
            ports = tensors(op.inputs), tensors(op.outputs)
            step = Step(op.name, _type(op), *ports, partial(_option, op))
            if op.name in ("IF", "WHILE") and len(callers) < MOST_NESTED:
                call = partial(callee, (*callers, op.fields.position), op)
                steps += opened(step._replace(type=op.name.title()), call)
            else:
                steps.append(step)
        return steps, tensors(graph(number).outputs)

    def callee(callers: tuple[Any, ...], op: Op, which: int, arguments: Sequence[Any]) -> Function:
        return function(callers, op.callees[which], arguments)

    @cache
    def shape(tensor: Any) -> Any:
        return () if tensor[2] < 0 else schema.declared_shape(*tensor[1:])

    @cache
    def integers(tensor: Any) -> Any:
        return None if tensor[2] < 0 else graph(tensor[1]).integers(tensor[2])

    inputs, outputs = (
        {name: ((), entry.subgraph, index) for name, index in ports.items()}
        for ports in (entry.inputs, entry.outputs)
    )
    steps = leading_to(function((), entry.subgraph, ())[0], outputs.values())
    return Wiring(steps, inputs, outputs.values(), shape, integers)


def _type(op: Op) -> str:
    """A user's custom op may have any name, and is not TensorFlow's op for that."""
    is_known = not op.is_custom or op.name.startswith((FLEX, "TensorList"))
    return op.name.removeprefix(FLEX) if is_known else ""


def _option(op: Op, name: str) -> int:
    if name == "time_major":
        return is_time_major(op)
    kind = "B" if op.name == "BATCH_MATMUL" else "<i"
    return op.option(OPTIONS[op.name].split().index(name), kind)
