"""The state that a Lite model keeps between runs, which Lite itself drops at every allocation."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from tfpkg._native.arrays import Array
from tfpkg.errors import FailedPreconditionError
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.log import ShapeError
from tfpkg.lite._capi.native_interpreter import NativeInterpreter
from tfpkg.lite._format.op_names import builtin_name

Policy: TypeAlias = Literal["carry", "reset", "undecided"]
"""What becomes of a run's state. While that is undecided, no run may start from another's."""


class KeptState:
    """Carries variable tensors over an allocation or a rebuild, and remembers a loss."""

    def __init__(self) -> None:
        self.saved: dict[int, dict[int, Array]] = {}  # By subgraph, then by tensor index.
        self.lost = ""  # Why the state can no longer be trusted.
        self.used = False  # Whether a run has left its state for the next.

    def save(self, native: NativeInterpreter) -> None:
        """Copy out the variable tensors, unless an earlier copy is still to be restored."""
        unsaved = native.allocated.keys() - self.saved.keys()
        for subgraph in unsaved if native.model.has_variable_tensors else ():
            context = native.context(subgraph)
            tensors = (context.tensors + index for index in range(context.tensors_size))
            self.saved[subgraph] = {
                index: tensor_io.read(tensor)
                for index, tensor in enumerate(tensors)
                if tensor.is_variable and tensor.data
            }

    def restore(self, native: NativeInterpreter, subgraph: int) -> None:
        """Copy the variable tensors back into a subgraph that has just been allocated."""
        for index, value in self.saved.get(subgraph, {}).items():
            tensor = native.tensor(subgraph, index)
            if tensor_io.shape_of(tensor) != value.shape:
                raise ShapeError(
                    f"these shapes would resize {tensor_io.label(tensor)}, which holds the model's "
                    "state; call reset() first"
                )
            tensor_io.write(native.context(subgraph), tensor, value)
        self.saved.pop(subgraph, None)

    def require_whole(self, name: str) -> None:
        """Raise if the state was lost."""
        if self.lost:
            raise FailedPreconditionError(
                f"{name} cannot go on from its state, because {self.lost}; reset it to start again"
            )


def undecided(name: str) -> FailedPreconditionError:
    """The error for a second run of a model whose state may or may not be meant to go on."""
    return FailedPreconditionError(
        f"{name} has a recurrent op, and does not say whether its state goes on from one call or "
        "row to the next; load it with state='carry' for a stream, or with state='reset' to start "
        "each afresh, as Keras does (--state on the command line)"
    )


def failure_changed_state(native: NativeInterpreter, subgraph: int, failed: int | None) -> bool:
    """Whether a run that stopped at a node, or at an unknown one, may have written any state."""
    context = native.context(subgraph)
    steps = [
        (index, node, builtin_name(op.builtin_code)) for index, node, op in native.plan(context)
    ]
    # Assignments that the plan does not show are inside a delegate's kernel or another subgraph.
    has_variables = native.model.has_resource_variables
    delegated = has_variables and all(code != "ASSIGN_VARIABLE" for _, _, code in steps)
    nested = len(native.contexts) > 1
    for index, node, code in steps:
        if (node.delegate and delegated) or (code in ("IF", "WHILE") and nested):
            return True
        if index == failed:
            return False
        if code == "ASSIGN_VARIABLE" or _takes_variable(context, node):
            return True
        if code == "CUSTOM" and native.model.has_flex_state:
            return True
    return False


def _takes_variable(context: Any, node: Any) -> bool:
    return any(i >= 0 and context.tensors[i].is_variable for i in tensor_io.items(node.inputs))
