"""How an op's definition reads as a Python function: its name, parameters and help."""

from __future__ import annotations

import inspect
import keyword
import re
from typing import Any

from tfpkg.tf._capi import datatypes
from tfpkg.tf._messages import attr_values

# A word starts at a capital after a small letter, at a capital before one, or at a version.
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])|(?<=.)(?=V[0-9])")


def snake_case(op_type: str) -> str:
    """`MatMul` is `mat_mul`, `Conv2DBackpropInput` `conv2d_backprop_input` and `If` `if_`."""
    return identifier(_WORD_START.sub("_", op_type).replace(">", "_").lower())


def identifier(name: str) -> str:
    """A name that Python does not reserve."""
    return f"{name}_" if keyword.iskeyword(name) else name


def parameter(name: str) -> str:
    """The parameter for an op's input or attribute. `name` itself names the operation."""
    return "name_" if name == "name" else identifier(name.replace("/", "_"))


def signature(op_def: Any) -> inspect.Signature:
    """Inputs, then the attributes that must be given; the other attributes are keywords."""
    make, inferred = inspect.Parameter, _inferred_attrs(op_def)
    required = [parameter(arg.name) for arg in op_def.input_arg]
    optional: dict[str, Any] = {}
    for attr in op_def.attr:
        if attr.name in inferred:
            optional[parameter(attr.name)] = None
        elif attr.HasField("default_value"):
            is_message = "tensor" in attr.type or "func" in attr.type
            optional[parameter(attr.name)] = None if is_message else _shown(attr.default_value)
        else:
            required.append(parameter(attr.name))
    optional["name"] = None
    return inspect.Signature(
        [make(name, make.POSITIONAL_OR_KEYWORD) for name in required]
        + [make(name, make.KEYWORD_ONLY, default=value) for name, value in optional.items()]
    )


def documentation(op_def: Any) -> str:
    """The help text. The library carries no prose for its own ops, only their types."""
    inferred = _inferred_attrs(op_def)
    sections = {
        "Inputs": [f"{parameter(arg.name)}: {_arg_type(arg)}" for arg in op_def.input_arg],
        "Attributes": [_attr_line(attr, attr.name in inferred) for attr in op_def.attr],
        "Outputs": [f"{identifier(arg.name)}: {_arg_type(arg)}" for arg in op_def.output_arg],
    }
    paragraphs = [f"Add a `{op_def.name}` operation to the graph.", op_def.summary]
    paragraphs.append(op_def.description)
    if op_def.HasField("deprecation"):
        paragraphs.append(f"Deprecated: {op_def.deprecation.explanation}")
    paragraphs += ["\n    ".join([f"{title}:", *rows]) for title, rows in sections.items() if rows]
    return "\n\n".join(filter(None, paragraphs))


def _inferred_attrs(op_def: Any) -> set[str]:
    fields = ("type_attr", "number_attr", "type_list_attr")
    return {getattr(arg, field) for arg in op_def.input_arg for field in fields}


def _shown(attr_value: Any) -> Any:
    """A value in the form that a caller would write."""

    def show(value: Any) -> Any:
        if isinstance(value, list):
            return [show(item) for item in value]
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value

    if attr_value.HasField("type"):
        return datatypes.name_of(attr_value.type)
    return [*map(datatypes.name_of, attr_value.list.type)] or show(attr_values.decode(attr_value))


def _arg_type(arg: Any) -> str:
    if arg.type_list_attr:
        return f"a list with the types {arg.type_list_attr}"
    kind = arg.type_attr or datatypes.name_of(arg.type)
    kind = f"a reference to {kind}" if arg.is_ref else kind
    return f"a list of {arg.number_attr} {kind}" if arg.number_attr else str(kind)


def _attr_line(attr: Any, inferred: bool) -> str:
    notes = [attr.type]
    if allowed := _shown(attr.allowed_values):
        notes.append(f"one of {', '.join(map(str, allowed))}")
    if attr.has_minimum:
        notes.append(f"at least {attr.minimum}")
    if inferred:
        notes.append("inferred from the inputs")
    return f"{parameter(attr.name)}: {'; '.join(notes)}"
