"""Say which op failed in a run, and which of the caller's inputs reach that op."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tfpkg import errors
from tfpkg._native.arrays import Array, describe
from tfpkg._tensor_spec import TensorSpec, fits
from tfpkg._util import blame
from tfpkg.tf._analysis import dataflow

_NODE = re.compile(r"\{\{node ([^}]+)\}\}")
_LOCATION = re.compile(r"\s*\[\[.*?\]\]|\{\{function_node [^}]*\}\} ?")
_UNSET = re.compile(r"uninitialized value|Could not find variable|Table not initialized")


def is_from_an_op(error: errors.StatusError) -> bool:
    """Whether the library blames a node for an error."""
    return bool(_NODE.search(str(error))) and not isinstance(error, errors.CancelledError)


def explain(
    error: errors.StatusError,
    route: dataflow.Route,
    inputs: Mapping[str, TensorSpec],
    arrays: Sequence[Array],
) -> errors.StatusError:
    """An error of the same class, which is a `ValueError` too if an input has the wrong shape."""
    cause = " ".join(_LOCATION.sub("", str(error)).split())
    node, given = _NODE.findall(str(error))[0], dict(zip(inputs, arrays, strict=True))
    if spot := _spot_named(node, route.spots):
        reaching = route.inputs_reaching(spot.inputs)
        lines = [f"op {spot.short_path!r} ({spot.node.op}) failed: {cause}"]
    else:
        reaching = list(given)
        lines = [f"op {node!r} failed: {cause}"]
    misfits = [key for key in reaching if not fits(given[key].shape, inputs[key].shape)]
    for key in sorted(reaching, key=lambda key: key not in misfits):
        lines.append(compare(key, inputs[key], given[key]))
    if _UNSET.search(cause):
        lines.append(
            "the model holds no value for that variable or table: load the checkpoint or the "
            "SavedModel that the graph came from, or run its initialiser in a tfpkg.Session"
        )
    message = "\n  ".join(lines)
    return blame.as_value_error(type(error), message) if misfits else type(error)(message)


def compare(name: str, spec: TensorSpec, array: Array) -> str:
    """The line of an error that says what an input takes, and what it got."""
    joint = "and" if fits(array.shape, spec.shape) else "but"
    return f"input {name!r} takes {spec} {joint} got {describe(array.dtype, array.shape)}"


def _spot_named(name: str, spots: list[dataflow.Spot]) -> dataflow.Spot | None:
    """The library's name for a node may lack the outer calls, or go on into a loop's body."""
    while name:
        found = [spot for spot in spots if spot.path == name]
        found = found or [spot for spot in spots if spot.path.endswith(f"/{name}")]
        if found:
            return found[0] if len(found) == 1 and not found[0].body else None
        name = name.rpartition("/")[0]
    return None
