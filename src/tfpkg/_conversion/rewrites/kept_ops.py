"""Keeps chosen nodes as Flex ops, which the converter has no setting for.

Such a node goes through the converter under another op's name, for which the converter knows no
Lite form. That alias is as long as the name, so the name can be put back in the file in place.
"""

from __future__ import annotations

from collections.abc import Collection
from ctypes import c_void_p
from functools import cache
from typing import Any

from tfpkg._conversion import converter
from tfpkg.lite._format import schema as fbs
from tfpkg.lite._format.subgraphs import subgraphs
from tfpkg.tf._capi import datatypes, registry


def hide(node: Any) -> None:
    """Hide a node's op from the converter."""
    for attr in registry.op_def(node.op).attr:
        if attr.name not in node.attr:
            node.attr[attr.name].CopyFrom(attr.default_value)
    _register_alias(node.op)
    node.op = _alias(node.op)


def restore(data: bytes, hidden: Collection[str]) -> bytes:
    """The converter's file, with the own name of each op that was hidden."""
    if not hidden:
        return data
    schema = fbs.Schema(memoryview(bytearray(data)))
    codes = schema.root.items(fbs.MODEL_OP_CODES)
    texts = [(code.text(fbs.CODE_NAME), code.array(fbs.CODE_NAME, "u1")) for code in codes]
    for graph in subgraphs(schema):
        texts += [(op.name, op.fields.array(fbs.OP_CUSTOM_OPTIONS, "u1")) for op in graph.ops]
    ops = {fbs.FLEX + _alias(op): op for op in hidden}
    for name, text in texts:
        if op := ops.get(name):
            text.data[:] = text.tobytes().replace(_alias(op).encode(), op.encode())
    return bytes(schema.data)


def _alias(op: str) -> str:
    return op[0] + op[1:].swapcase()


@cache
def _register_alias(op: str) -> None:
    """The converter's own flag for this, `custom_opdefs`, registers each op twice and aborts."""

    def call(name: str, *arguments: Any) -> Any:
        return converter.function(name, c_void_p, *[c_void_p] * len(arguments))(*arguments)

    op_def, alias = registry.op_def(op), _alias(op).encode()
    builder = call("TF_NewOpDefinitionBuilder", alias)
    for attr in op_def.attr:
        least = " >= 0" if attr.has_minimum and attr.minimum >= 0 else ""
        call("TF_OpDefinitionBuilderAddAttr", builder, f"{attr.name}: {attr.type}{least}".encode())
    for side, args in ("Input", op_def.input_arg), ("Output", op_def.output_arg):
        for arg in args:
            kind = arg.type_attr or arg.type_list_attr or datatypes.name_of(arg.type)
            spec = f"{arg.name}: {arg.number_attr and f'{arg.number_attr} * '}{kind}"
            call(f"TF_OpDefinitionBuilderAdd{side}", builder, spec.encode())
    # The converter wants a kernel for each op, and runs none whose op is stateful.
    call("TF_OpDefinitionBuilderSetIsStateful", builder, 1)
    call("TF_RegisterOpDefinition", builder, status := call("TF_NewStatus"))
    kernel = call("TF_NewKernelBuilder", alias, b"CPU", None, None, None)
    call("TF_RegisterKernelBuilder", alias, kernel, status)
