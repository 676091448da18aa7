"""Every op of the loaded library, as a Python function."""

from __future__ import annotations

import inspect
import threading
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import islice
from types import MethodType
from typing import Any

from tfpkg._native.libraries import tensorflow
from tfpkg.errors import InvalidTypeError
from tfpkg.tf._builder import OperationBuilder
from tfpkg.tf._capi import calls, naming, registry
from tfpkg.tf._capi.datatypes import DTypeLike
from tfpkg.tf._graph import Graph
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._ops import op_inputs, op_signature
from tfpkg.tf._tensor import Tensor

_op_types: dict[str, str] = {}  # By snake_case name.


class _Blocks(threading.local):
    """What the open `with` blocks of a thread ask for."""

    prefix = ""
    device = ""
    control_inputs: tuple[Operation, ...] = ()

    @contextmanager
    def within(self, field: str, update: Callable[[Any], Any]) -> Iterator[None]:
        outer = getattr(self, field)
        setattr(self, field, update(outer))
        try:
            yield
        finally:
            setattr(self, field, outer)


class Ops:
    """Adds operations to a graph: `ops.mat_mul(a, b, transpose_b=True, name="product")`.

    Each op of the loaded library is a method under its snake_case name; `dir(ops)` lists them and
    `help(ops.mat_mul)` describes one. An input that is not an `Output` becomes a constant of the
    type that the op needs. A method returns the op's output, a named tuple if it has several, or
    the `Operation` if it has none. `name=` is taken as it is, within the name scope; without it a
    free name is made from the op's. Scopes hold for the thread that enters them.
    """

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise calls.wrong_type("the graph of Ops", "a Graph", graph)
        self._graph, self._blocks = graph, _Blocks()

    @property
    def graph(self) -> Graph:
        """The graph that operations are added to."""
        return self._graph

    def constant(
        self, value: object, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Output:
        """A constant, typed as `Tensor(value, dtype)` is."""
        tensor = Tensor(value, dtype)
        builder = self._start("Const", name).set_attr_type("dtype", tensor.type_name)
        return builder.set_attr_tensor("value", tensor).build().output()

    def name_scope(self, name: str) -> AbstractContextManager[None]:
        """Within the `with` block, names start with `name/`. Scopes nest."""
        naming.node_name(name, "the name scope")
        return self._blocks.within("prefix", lambda outer: f"{outer}{name.rstrip('/')}/")

    def device(self, device: str) -> AbstractContextManager[None]:
        """Within the `with` block, operations ask for this device; `""` asks for none."""
        naming.device_name(device)
        return self._blocks.within("device", lambda outer: device)

    def control_dependencies(
        self, operations: Iterable[Operation | Output | str]
    ) -> AbstractContextManager[None]:
        """Within the `with` block, new operations wait for `operations`, as in any outer block."""
        listed = calls.items(operations, "control dependencies", "a list")
        inputs = [self._graph._as_operation(item, "the control input") for item in listed]
        return self._blocks.within("control_inputs", lambda outer: (*outer, *inputs))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return MethodType(_method(name), self)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_list_ops()})

    def _add(self, op_def: Any, given: dict[str, Any]) -> Operation:
        inputs = op_inputs.resolve(self._graph, op_def, given)
        builder = self._start(op_def.name, given.get("name"))
        if op_def.name == "VarHandleOp":  # With no shared name, all variables would be one.
            builder.set_attr_string("shared_name", builder._name)
        for attr in op_def.attr:
            value = given.get(key := op_signature.parameter(attr.name))
            if value is not None or (attr.type == "shape" and key in given):
                builder.set_attr(attr.name, value)
        for arg, values in zip(op_def.input_arg, inputs, strict=True):
            outputs = [x if isinstance(x, Output) else self.constant(*x) for x in values]
            if op_inputs.is_list(arg):
                builder.add_input_list(outputs)
            else:
                builder.add_input(outputs[0])
        return builder.build()

    def _start(self, op_type: str, name: str | None) -> OperationBuilder:
        scope = self._blocks
        if name is None:
            name = self._graph._unique_name(scope.prefix + op_type)
        else:
            name = scope.prefix + calls.c_string(name, "the operation's name").decode()
        builder = self._graph.op_builder(op_type, name).set_device(scope.device)
        for operation in scope.control_inputs:
            builder.add_control_input(operation)
        return builder


def op_def_of(name: str) -> Any:
    """The definition of the op that `Ops` calls `name`."""
    if name not in _op_types:
        usual = name.title().replace("_", "")  # Only an op with an acronym needs the long list.
        if op_signature.snake_case(usual) == name and not registry.lacking([usual]):
            _op_types[name] = usual
        elif name not in _list_ops():
            hint = naming.suggest(op_signature.snake_case(name), _op_types)
            raise AttributeError(f"libtensorflow has no op {name!r}{hint}")
    return registry.op_def(_op_types[name])


def _list_ops() -> dict[str, str]:
    """Read the op list again, since an op library may have added ops."""
    for op_type in sorted(op.name for op in registry.all_op_defs()):
        if not op_type.startswith("_"):  # Such ops are private to the runtime.
            _op_types.setdefault(op_signature.snake_case(op_type), op_type)
    return _op_types


@cache
def _method(name: str) -> Callable[..., Any]:
    op_def = op_def_of(name)
    signature = op_signature.signature(op_def)
    fields = [op_signature.identifier(arg.name) for arg in op_def.output_arg]
    title = op_signature.identifier(op_def.name.replace(">", "_"))  # Windows has an op `None`.
    record: Any = namedtuple(title, fields, rename=True)  # type: ignore[misc]

    def method(ops: Ops, /, *args: Any, **kwargs: Any) -> Any:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidTypeError(f"{name}{signature}: {error}") from None
        operation = ops._add(op_def, given)
        outputs = iter(operation.outputs)
        results = [_take(outputs, operation, arg) for arg in op_def.output_arg]
        if len(results) > 1:
            return record(*results)
        return results[0] if results else operation

    method.__name__, method.__qualname__ = name, f"Ops.{name}"
    method.__doc__ = op_signature.documentation(op_def)
    first = inspect.Parameter("_ops", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = inspect.Signature([first, *signature.parameters.values()])
    return method


def _take(outputs: Iterator[Output], operation: Operation, arg: Any) -> Output | list[Output]:
    """Those of an operation's outputs that make up one output of its op."""
    if not op_inputs.is_list(arg):
        return next(outputs)
    length = tensorflow().TF_OperationOutputListLength
    with operation.graph._handle:
        return [*islice(outputs, calls.call(length, operation._pointer, arg.name.encode()))]
