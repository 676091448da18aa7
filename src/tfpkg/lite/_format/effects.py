"""What the calls of a model change, leaving aside the subgraphs that only initialise it."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from tfpkg.lite._format import subgraphs
from tfpkg.lite._format.schema import FLEX, TENSOR_IS_VARIABLE, Schema
from tfpkg.lite._format.subgraphs import Op, Subgraph

# Any other Flex op that takes a resource is held to change it. A TensorArray lasts for one call.
_READS = re.compile(
    r"Flex(LookupTable(Find|Size|Export)V2|ReadVariableOp|ResourceGather(Nd)?|VariableShape"
    r"|VarIsInitializedOp|TensorArray\w+)"
)
_DRAWS = re.compile(r"Flex(Random\w+|Multinomial|(Parameterized)?TruncatedNormal)")
_ASSIGN = "ASSIGN_VARIABLE"
# The field of the option that puts time on axis 0, and its default.
TIME_MAJOR = {"UNIDIRECTIONAL_SEQUENCE_LSTM": (3, False), "BIDIRECTIONAL_SEQUENCE_LSTM": (4, True)}


class StateUse(NamedTuple):
    """What a call may do with state."""

    uses_variables: bool
    """Lite's variables have a bearing on its outputs, or take values from its inputs."""
    assigns_variables: bool
    has_flex_state: bool
    """A Flex op changes a table or a variable, or draws random numbers."""


def effects(schema: Schema) -> StateUse:
    """Look at every op that a call may run."""
    every = subgraphs.subgraphs(schema)
    graphs = [every[number] for number in subgraphs.run_by_calls(schema, every)]
    uses = any(map(_uses_variables, graphs))
    assigns = uses and any(op.name == _ASSIGN for graph in graphs for op in graph.ops)
    return StateUse(uses, assigns, any(map(_has_flex_state, graphs)))


def recurrent_state(schema: Schema) -> Literal["carry", "reset", "undecided"]:
    """What the ops that keep state in a tensor are meant to do with it between calls."""
    meant = {
        "carry" if op.name == "SVDF" else "reset" if _is_layer(schema, number, op) else None
        for number, graph in enumerate(subgraphs.subgraphs(schema))
        for op in graph.ops
        if any(index >= 0 and graph.tensors[index].byte(TENSOR_IS_VARIABLE) for index in op.inputs)
    }
    return "carry" if meant <= {"carry"} else "reset" if meant == {"reset"} else "undecided"


def _is_layer(schema: Schema, subgraph: int, op: Op) -> bool:
    """Whether an op is an LSTM over several steps, which is fused only from a stateless layer."""
    if op.name not in TIME_MAJOR:
        return False
    shape = schema.declared_shape(subgraph, op.inputs[0]) or ()
    return len(shape) == 3 and shape[0 if is_time_major(op) else 1] != 1


def is_time_major(op: Op) -> bool:
    """Whether a fused LSTM has its steps on axis 0."""
    field, default = TIME_MAJOR[op.name]
    return bool(op.option(field, "B", default))


def _uses_variables(graph: Subgraph) -> bool:
    """False for the seed that Keras' dropout counts up at every call, and then never draws from."""
    handles = {index for op in graph.ops if op.name == "VAR_HANDLE" for index in op.outputs}
    sinks = (op for op in graph.ops if op.name != _ASSIGN and (op.callees or not op.outputs))
    observed = graph.upstream([*graph.outputs, *(index for op in sinks for index in op.inputs)])
    assigned = graph.upstream(
        index for op in graph.ops if op.name == _ASSIGN for index in op.inputs
    )
    return not (handles.isdisjoint(observed) and assigned.isdisjoint(graph.inputs))


def _has_flex_state(graph: Subgraph) -> bool:
    resources = graph.of_type(subgraphs.RESOURCE)
    return any(
        _DRAWS.fullmatch(op.name)
        or not (resources.isdisjoint(op.inputs) or _READS.fullmatch(op.name))
        for op in graph.ops
        if op.name.startswith(FLEX)
    )
