"""Giving Python values the types that an op needs of its inputs."""

from __future__ import annotations

from collections import defaultdict
from itertools import repeat
from typing import Any

from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._capi import calls, datatypes
from tfpkg.tf._graph import Graph
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._ops.op_signature import parameter
from tfpkg.tf._tensor import has_own_type, holds, natural_type, typed_array


def is_list(arg: Any) -> bool:
    """Whether an op's input or output is a list of tensors."""
    return bool(arg.number_attr or arg.type_list_attr)


def resolve(graph: Graph, op_def: Any, given: dict[str, Any]) -> list[list[Any]]:
    """For each input of an op: outputs of the graph, and the array and type of each constant."""
    groups, peers = [], defaultdict[str, list[Any]](list)
    for arg in op_def.input_arg:
        value, what = given[parameter(arg.name)], f"input {arg.name!r} of {op_def.name}"
        listed = calls.items(value, what, "a list") if is_list(arg) else [value]
        groups.append((arg, what, values := [_checked(graph, item, what) for item in listed]))
        peers[arg.type_attr] += values
    common = {
        attr.name: _common_type(attr, peers[attr.name], given.get(parameter(attr.name)), op_def)
        for attr in op_def.attr
        if not all(isinstance(value, Output) for value in peers.get(attr.name, ()))
    }
    return [
        [*map(_typed, values, _item_types(arg, values, common, given), repeat(what))]
        for arg, what, values in groups
    ]


def _checked(graph: Graph, value: Any, what: str) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(part, Output) for part in value):
        raise InvalidArgumentError(f"{what} takes one tensor; join outputs with ops.pack()")
    return graph._as_output(value, what) if isinstance(value, Output | Operation) else value


def _common_type(attr: Any, values: list[Any], chosen: Any, op_def: Any) -> int:
    """The type of inputs that must agree: the caller's, an output's, an array's or the op's."""
    if chosen is not None:
        return datatypes.code_of(chosen)
    for value in values:
        if isinstance(value, Output):
            return value._code
    what = f"an input of {op_def.name}"
    typed = [natural_type(value, what) for value in values if has_own_type(value)]
    natural = typed or sorted({natural_type(value, what) for value in values})
    default = [attr.default_value.type] if attr.HasField("default_value") else []
    allowed = list(attr.allowed_values.list.type)
    candidates = (*natural, *default, datatypes.CODES["float32"], *allowed)
    for code in candidates:
        if (not allowed or code in allowed) and all(holds(code, value) for value in values):
            return int(code)
    return natural[0]


def _item_types(arg: Any, values: list[Any], types: dict[str, int], given: dict[str, Any]) -> Any:
    if not arg.type_list_attr:
        code = arg.type or types.get(arg.type_attr)  # Outputs alone need none.
        return [code and datatypes.name_of(code)] * len(values)
    chosen = given.get(parameter(arg.type_list_attr))
    if chosen is None:
        return [None] * len(values)
    chosen = calls.items(chosen, arg.type_list_attr, "a list of types")
    if len(chosen) != len(values):
        raise InvalidArgumentError(
            f"{arg.type_list_attr} holds {len(chosen)} type(s) for {len(values)} input(s)"
        )
    return chosen


def _typed(value: Any, dtype: Any, what: str) -> Output | tuple[Any, str]:
    if isinstance(value, Output):
        return value
    code, array = typed_array(value, dtype, what)
    return array, datatypes.name_of(code)
