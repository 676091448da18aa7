"""Rewrites a graph, op by op, into one that the converter turns into a right and fast Lite model.

Each file of rules adds to a table as it is imported. `rules` says how to write a rule.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfpkg._conversion.lists.flow import Flow
from tfpkg._conversion.rewrites import (  # noqa: F401
    built_in,
    exact_boxes,
    exact_chains,
    exact_indices,
    exact_maths,
    exact_types,
    fast_copies,
    fast_frames,
    fast_kernels,
    kept_ops,
)
from tfpkg._conversion.rewrites.rules import FIRST, RULES
from tfpkg._native.arrays import Array
from tfpkg.tf._messages import attr_values
from tfpkg.tf._rewriting import bodies
from tfpkg.tf._rewriting.rules import STORED

_MOST_VALUES = 2**14  # A larger variable is a layer's weights, which would only swell the graph.


def apply(graph_def: Any, variables: Mapping[str, Array]) -> dict[str, str]:
    """Rewrite a GraphDef in place. Returns the ops that are kept from the converter, and why."""
    _note_values(graph_def, variables)
    reasons = {}
    for rules in FIRST, RULES:
        for node, reason in bodies.apply(graph_def, rules):
            reasons[node.op] = reason
            kept_ops.hide(node)
    return reasons


def _note_values(graph_def: Any, variables: Mapping[str, Array]) -> None:
    """Tell the rules what each read gives, since the converter makes constants of most variables.

    Only numbers that are few, or all zeros, count. Of several variables, the nearest to zeros does.
    """
    flow = Flow(graph_def)
    values = {
        flow.bodies[""].port(name): value
        for name, value in variables.items()
        if value.dtype.kind in "fiub" and (value.size <= _MOST_VALUES or not value.any())
    }
    for body, node in flow.nodes():
        ports = flow.linked(body.port(node.input[0])) if node.op == "ReadVariableOp" else ()
        if found := [values[port] for port in ports if port in values]:
            value = min(found, key=np.count_nonzero)
            node.attr[STORED].CopyFrom(attr_values.encode("tensor", value, node.name))
