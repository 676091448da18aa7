"""`tf.Graph`, its nodes, and the default graph that decides whether ops run or are added to it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import tfpkg.tf
from tfpkg._native import protos
from tfpkg._tensors import config
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.missing import Partial, explain
from tfpkg._tensors.shapes import TensorShape
from tfpkg._tensors.tensors import EagerTensor, Tensor
from tfpkg._util.lazy import lazy
from tfpkg.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    NotFoundError,
    OutOfRangeError,
    UnimplementedError,
)


class UnknownNameError(NotFoundError, KeyError):
    """Programs probe a graph for a name with `except KeyError`."""

    __str__ = Exception.__str__


class _Defaults(threading.local):
    """This thread's `with` blocks, the innermost last."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.traced: list[Graph] = []
        self.sessions: list[Any] = []
        self.scopes: list[tuple[Graph, str]] = []


defaults = _Defaults()


@contextmanager
def entered(stack: list[Any], item: Any) -> Iterator[Any]:
    """Keep `item` on one of the stacks of `defaults` for a `with` block."""
    stack.append(item)
    try:
        yield item
    finally:  # An InteractiveSession may be closed out of turn.
        del stack[max(index for index, other in enumerate(stack) if other is item)]


class Graph(Partial):
    """A `tfpkg.Graph`, under TensorFlow's names."""

    device = staticmethod(config.device)

    def __init__(self, _native: tfpkg.tf.Graph | None = None) -> None:
        self.finalized = self.building_function = False
        self._nodes: dict[str, Operation] = {}
        self._collections: dict[str, list[Any]] = {}
        self._constants: dict[tuple[int, str], tuple[Any, tfpkg.tf.Output]] = {}
        self._native = tfpkg.tf.Graph() if _native is None else _native
        self._ops = tfpkg.tf.Ops(self._native)

    def as_default(self) -> AbstractContextManager[Graph]:
        """Within the `with` block, ops are added to this graph."""
        return entered(defaults.graphs, self)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Within the `with` block, names start with `name/`."""
        prefix = f"{self._claim(name)}/" if name and not name.endswith("/") else name or ""
        with entered(defaults.scopes, (self, prefix)):
            yield prefix

    def finalize(self) -> None:
        """Refuse any more operations."""
        self.finalized = True

    def get_operations(self) -> list[Operation]:
        """Every operation, in the order they were added."""
        return list(map(self._node, self._native))

    def get_operation_by_name(self, name: str) -> Operation:
        """The operation of this name."""
        if not isinstance(found := self.as_graph_element(name), Operation):
            raise InvalidArgumentError(f"{name!r} names a tensor; its operation has no ':index'")
        return found

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        """The tensor named `operation:index`."""
        if not isinstance(found := self.as_graph_element(name), SymbolicTensor):
            raise InvalidArgumentError(f"{name!r} names an operation; its output is '{name}:0'")
        return found

    def as_graph_element(self, obj: Any) -> Any:
        """A tensor or an operation of this graph, given itself or its name."""
        if isinstance(obj, SymbolicTensor | Operation):
            if obj.graph is not self:
                raise InvalidArgumentError(f"{obj.name!r} belongs to a different graph")
            return obj
        if not isinstance(name := obj.decode() if isinstance(obj, bytes) else obj, str):
            raise InvalidTypeError(
                f"a graph holds its own tensors and operations, and no {type(obj).__name__}; make "
                "tensors within `with graph.as_default()`, or call disable_eager_execution() first"
            )
        try:
            if ":" in name:
                return self._tensor(self._native.output(name))
            return self._node(self._native.operation(name))
        except (NotFoundError, OutOfRangeError) as error:
            raise UnknownNameError(str(error)) from None

    def as_graph_def(self) -> Any:
        """The graph as a GraphDef message."""
        return protos.message("tensorflow.GraphDef").FromString(self._native.to_graph_def())

    def get_collection(self, name: str) -> list[Any]:
        """The tensors and operations that a loaded MetaGraphDef lists under this name."""
        found = self._collections.get(name, [])
        if not all(isinstance(item, str) for item in found):
            raise UnimplementedError(explain(f"the collection {name!r}, which is not of tensors,"))
        return list(map(self.as_graph_element, found))

    def _claim(self, name: str) -> str:
        """`name` within the name scope, with a number after it if it is taken."""
        scopes = (prefix for graph, prefix in reversed(defaults.scopes) if graph is self)
        return self._native._unique_name(next(scopes, "") + name)

    def _require_growable(self) -> None:
        if self.finalized:
            raise FailedPreconditionError("the graph is finalized, so it takes no more operations")

    def _node(self, native: tfpkg.tf.Operation) -> Operation:
        """One object stands for each operation, since programs compare them by identity."""
        return self._nodes.setdefault(native.name, Operation(self, native))

    def _tensor(self, native: tfpkg.tf.Output) -> SymbolicTensor:
        return self._node(native.operation).outputs[native.index]

    def _output(self, tensor: Tensor) -> tfpkg.tf.Output:
        """A tensor as an input for a node, which makes a constant of a value that is at hand."""
        if isinstance(tensor, EagerTensor):
            # Weights that many nodes read are held once. Keeping the array keeps its id in use.
            array, kind = tensor._array, tensor.dtype.name
            if (key := (id(array), kind)) not in self._constants:
                output = self._ops.constant(array, kind, name=self._claim("Const"))
                self._constants[key] = array, output
            return self._constants[key][1]
        return self.as_graph_element(tensor)._native  # type: ignore[no-any-return]


class Operation(Partial):
    """A node of a graph."""

    def __init__(self, graph: Graph, native: tfpkg.tf.Operation) -> None:
        self.graph, self.name, self._native = graph, native.name, native

    type = property(lambda self: self._native.type)
    device = property(lambda self: self._native.device)
    inputs = property(lambda self: tuple(map(self.graph._tensor, self._native.inputs)))
    control_inputs = property(lambda self: list(map(self.graph._node, self._native.control_inputs)))

    @lazy
    def outputs(self) -> list[SymbolicTensor]:
        """The tensors that it computes."""
        return [SymbolicTensor(self, output) for output in self._native.outputs]

    def values(self) -> tuple[SymbolicTensor, ...]:
        """The same as `outputs`."""
        return tuple(self.outputs)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run it in a session, by default that of the innermost `with` block."""
        _session(session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


class SymbolicTensor(Tensor):
    """An output of a graph's node, which has a value only while a session runs."""

    def __init__(self, op: Operation, native: tfpkg.tf.Output) -> None:
        self.op, self.graph, self._native = op, op.graph, native
        self.name, self.value_index = native.name, native.index
        self.dtype = as_dtype(native.type_name)
        self.shape = TensorShape(native.shape)
        self._compares_elements = self.graph.building_function

    def set_shape(self, shape: Any) -> None:
        """State what the shape is. It must agree with what is already known."""
        self.shape = self.shape.merge_with(shape)

    def consumers(self) -> list[Operation]:
        """The operations that read it."""
        return list(map(self.graph._node, self._native.consumers))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """The tensor's value in a session, by default that of the innermost `with` block."""
        return _session(session).run(self, feed_dict)

    def _no_value(self, *args: object, **kwargs: object) -> NoReturn:
        raise InvalidTypeError(f"{self.name!r} is part of a graph; get its value from a session")

    __bool__ = __array__ = _no_value
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = f" shape={self.shape}," if self.shape else ""
        return f'Tensor("{self.name}",{shape} dtype={self.dtype.name})'


class _Process:
    eager = True
    graph: Graph | None = None


def executing_eagerly() -> bool:
    """Whether an op runs at once, and is not added to the default graph."""
    return _Process.eager and not defaults.graphs


def tracing() -> AbstractContextManager[Graph]:
    """A new graph, which takes the block's loops and random ops, and what reads its own tensors.

    It is not the default graph, so an op on values that are at hand still runs at once.
    """
    graph = Graph()
    graph.building_function = True
    return entered(defaults.traced, graph)


def being_traced() -> Graph | None:
    """The graph of the innermost `tracing` block."""
    return defaults.traced[-1] if defaults.traced else None


def disable_eager_execution() -> None:
    """From now on, add ops to the default graph."""
    _Process.eager = False


def enable_eager_execution() -> None:
    """From now on, run ops at once, as is the default."""
    _Process.eager = True


def disable_v2_behavior() -> None:
    """Add ops to the default graph, and give the sizes of a shape a `value`."""
    _Process.eager, TensorShape.gives_dimensions = False, True


def enable_v2_behavior() -> None:
    """Undo `disable_v2_behavior`."""
    _Process.eager, TensorShape.gives_dimensions = True, False


def get_default_graph() -> Graph:
    """The graph of the innermost `with` block, or else that of the process."""
    if defaults.graphs:
        return defaults.graphs[-1]
    _Process.graph = _Process.graph or Graph()
    return _Process.graph


def reset_default_graph() -> None:
    """Give the process an empty default graph."""
    if defaults.graphs:
        raise FailedPreconditionError("the default graph cannot be reset within a graph's block")
    _Process.graph = None


def get_default_session() -> Any:
    """The session of the innermost `with` block, or None."""
    return defaults.sessions[-1] if defaults.sessions else None


def get_collection(key: str) -> list[Any]:
    """`Graph.get_collection` of the default graph."""
    return get_default_graph().get_collection(key)


def name_scope(name: str) -> AbstractContextManager[str]:
    """`Graph.name_scope` of the default graph. An op that runs at once has no name."""
    if executing_eagerly():
        return nullcontext(f"{name}/")
    return get_default_graph().name_scope(name)


def _session(given: Any) -> Any:
    if session := given or get_default_session():
        return session
    raise InvalidArgumentError("there is no default session; use `with session:` or pass session=")
