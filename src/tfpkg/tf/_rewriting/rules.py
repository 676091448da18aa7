"""A table of rules, and what a rule builds with.

    @RULES.add("Softsign")
    def _softsign(g: Site, x: Value) -> Replacement:
        return x / (g.abs(x) + 1)

A rule is given a node's inputs, and returns what takes the place of the node's outputs. It returns
None to leave the node to the op's next rule, or else as it is. A rule always sees the original
graph, and what it builds is not rewritten again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tfpkg._native import protos
from tfpkg._native.arrays import Array
from tfpkg.errors import ModelError, StatusError
from tfpkg.tf._capi import registry
from tfpkg.tf._graph import Graph
from tfpkg.tf._messages import node_defs
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._ops.op_signature import snake_case
from tfpkg.tf._ops.ops import Ops
from tfpkg.tf._session import Session

_MOST_SOURCES = 64  # Of a constant. A longer search would often cover the whole graph.
STORED = "_stored"
"""An attribute that a `ReadVariableOp` may be given, with its variable's present value."""


class Flex(NamedTuple):
    """A rule's answer that the node must stay a TensorFlow op."""

    reason: str


def _operator(op: str, *, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Any:
        return getattr(self.site, op)(*((other, self) if reflected else (self, other)))

    return method


class Value(Output):
    """An output with operators. `==` is not one of them: use `g.equal`."""

    __array_ufunc__ = None  # So that an array or a numpy scalar may stand on the left.

    def __init__(self, site: Site, output: Output) -> None:
        super().__init__(output.operation, output.index)
        self.site = site

    @property
    def rank(self) -> int | None:
        """The number of axes, if that is known."""
        return None if self.shape is None else len(self.shape)

    @property
    def is_fixed(self) -> bool:
        """Whether the size of each axis is known."""
        return self.shape is not None and None not in self.shape

    def size(self, axis: int) -> Any:
        """The size of an axis: a number where it is known, and otherwise a value."""
        if self.shape and self.shape[axis] is not None:
            return self.shape[axis]
        sizes = self.site.shape(self)
        return self.site.strided_slice(sizes, [axis], [axis + 1], [1], shrink_axis_mask=1)

    @property
    def producer(self) -> Site:
        """The node that computes this value, behind any `Identity`."""
        operation = self.operation
        while operation.type == "Identity":
            operation = operation.inputs[0].operation
        return Site(operation, self.site.ops)

    @cached_property
    def constant(self) -> Array | None:
        """The value, if it follows from a few constants of its own graph or function alone."""
        return self._evaluate(with_variables=False)

    @cached_property
    def present(self) -> Array | None:
        """The value for now, if it follows from constants and from reads that have `STORED`."""
        return self._evaluate(with_variables=True)

    def _evaluate(self, *, with_variables: bool) -> Array | None:
        if (source := self.producer).op == "Const":
            return np.asarray(source["value"])
        sources = [self.operation]
        for operation in sources:  # The list grows, nearest first.
            is_read = with_variables and operation.type == "ReadVariableOp"
            if is_read and STORED in operation._node_def().attr:
                continue
            if len(sources) > _MOST_SOURCES or not _is_pure(operation):
                return None
            sources += (output.operation for output in operation.inputs)
        # A session would copy the whole graph, with its weights.
        part = protos.message("tensorflow.GraphDef")()
        part.node.extend(operation._node_def() for operation in dict.fromkeys(sources))
        for node in part.node:
            node.input[:] = node_defs.data_edges(node)
            if STORED in node.attr:
                node.op, node.input[:] = "Const", []
                node.attr["value"].CopyFrom(node.attr[STORED])
        try:
            with Graph() as graph:
                graph._import(part, "a constant")
                return np.asarray(Session(graph, inter_op_threads=-1).run(self.name))
        except (ModelError, StatusError):  # The fault may lie in a branch that no call takes.
            return None

    __add__, __radd__ = _operator("add_v2"), _operator("add_v2", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("real_div"), _operator("real_div", reflected=True)
    __floordiv__, __mod__ = _operator("floor_div"), _operator("floor_mod")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")


class Site:
    """A node to rewrite. It has each method of `Ops`, and `g["axis"]` is an attribute's value."""

    def __init__(self, operation: Operation, ops: Ops) -> None:
        self.operation, self.ops, self.op = operation, ops, operation.type

    @property
    def inputs(self) -> list[Value]:
        """What the node reads."""
        return [Value(self, output) for output in self.operation.inputs]

    @property
    def outputs(self) -> list[Value]:
        """The node's own outputs, for their types and shapes. A replacement cannot read them."""
        return [Value(self, output) for output in self.operation.outputs]

    @property
    def readers(self) -> set[str]:
        """The ops that read the node's first output."""
        return {operation.type for operation in self.operation.output().consumers}

    def again(self, *inputs: Any, **attrs: Any) -> Any:
        """The node's own op on other inputs, with its attributes but for `attrs`."""
        op_def = registry.op_def(self.op)
        inferred = {name for arg in op_def.input_arg for name in (arg.type_attr, arg.number_attr)}
        own = {attr.name: self[attr.name] for attr in op_def.attr if attr.name not in inferred}
        return getattr(self, snake_case(self.op))(*inputs, **{**own, **attrs})

    def require(self, condition: Value, value: Value, message: str) -> Value:
        """`value`, behind an assertion that all of `condition` holds."""
        holds = condition if condition.rank == 0 else self.all(self.reshape(condition, [-1]), 0)
        with self.ops.control_dependencies([self.ops.assert_(holds, [message])]):
            checked: Value = self.identity(value)
        return checked

    def __getitem__(self, attr: str) -> Any:
        return self.operation.get_attr(attr)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.ops, name)
        return lambda *inputs, **attrs: self._wrap(function(*inputs, **attrs))

    def _wrap(self, result: Any) -> Any:
        if isinstance(result, list | tuple):
            return [self._wrap(item) for item in result]
        return Value(self, result) if isinstance(result, Output) else result


Replacement: TypeAlias = Value | Sequence[Value] | Flex | Any | None  # Ops have no static types.
"""For a node with no outputs, such as `Assert`, the values are what the node waits for."""

_Rule = TypeVar("_Rule", bound=Callable[..., Replacement])


class Rules(dict[str, list[Callable[..., Replacement]]]):
    """A table of rules, by op."""

    def add(self, *ops: str) -> Callable[[_Rule], _Rule]:
        """A decorator, which makes a function a rule for each of these ops."""

        def add(function: _Rule) -> _Rule:
            for op in ops:
                self.setdefault(op, []).append(function)
            return function

        return add


def _is_pure(operation: Operation) -> bool:
    op = operation.type
    if op.startswith("Placeholder") or op in ("Enter", "Merge", "Switch"):
        return False
    op_def = registry.op_def(op)
    return bool(op_def and not op_def.is_stateful and not registry.function_attrs(op))
