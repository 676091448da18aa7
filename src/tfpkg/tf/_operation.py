"""The nodes of a graph, their outputs, and how they are found."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tfpkg._native import protos
from tfpkg._native.arrays import DType
from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow
from tfpkg._native.lifecycle import Handle
from tfpkg._util.closing import Closing
from tfpkg.errors import ClosedError, InvalidArgumentError, NotFoundError, OutOfRangeError
from tfpkg.tf._capi import calls, datatypes, naming
from tfpkg.tf._messages import attr_values

_OUTPUT_NAME = re.compile(r"(.*):([0-9]{1,9})", re.DOTALL)


class _Element:
    """What operations and outputs share: a graph, and a name that is unique in it."""

    __slots__ = ("_graph", "_name")
    _graph: GraphView
    _name: str

    @property
    def graph(self) -> Any:
        """The `Graph` that holds the operation."""
        return self._graph

    @property
    def name(self) -> str:
        """The name, which is unique in the graph. An output's is `operation:index`."""
        return self._name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Element):
            return NotImplemented
        return self._name == other._name and self._graph is other._graph

    def __hash__(self) -> int:
        return hash(self._name)


class Operation(_Element):
    """A node of a graph, from `Graph.operation` or `OperationBuilder.build`."""

    __slots__ = ("_output_count", "_pointer")

    def __init__(self, graph: GraphView, pointer: Any) -> None:
        api = tensorflow()  # The caller is borrowing the graph, which owns `pointer`.
        self._graph, self._pointer = graph, pointer
        self._name = calls.text(api.TF_OperationName(pointer))
        self._output_count: int = api.TF_OperationNumOutputs(pointer)

    @property
    def type(self) -> str:
        """The op that the operation runs, such as `MatMul`."""
        with self._graph._handle:
            return calls.text(tensorflow().TF_OperationOpType(self._pointer))

    @property
    def device(self) -> str:
        """The device that the operation asks for, or an empty string."""
        with self._graph._handle:
            return calls.text(tensorflow().TF_OperationDevice(self._pointer))

    @property
    def inputs(self) -> list[Output]:
        """The outputs that the operation reads, with any lists flattened."""
        api = tensorflow()
        with self._graph._handle:
            count = api.TF_OperationNumInputs(self._pointer)
            edges = (api.TF_OperationInput((self._pointer, index)) for index in range(count))
            return [Output(Operation(self._graph, edge.oper), edge.index) for edge in edges]

    @property
    def control_inputs(self) -> list[Operation]:
        """The operations that must run first, by name."""
        api = tensorflow()
        with self._graph._handle:
            count = api.TF_OperationNumControlInputs(self._pointer)
            found = ffi.new("TF_Operation *[]", count)
            api.TF_OperationGetControlInputs(self._pointer, found, count)
            return _by_name(self._graph, found)

    @property
    def outputs(self) -> list[Output]:
        """Every output, with any lists flattened."""
        return [Output(self, index) for index in range(self._output_count)]

    def output(self, index: int = 0) -> Output:
        """The output at this position."""
        return Output(self, index)

    @property
    def attrs(self) -> dict[str, Any]:
        """Every attribute by name, in the forms that `get_attr` gives."""
        return {name: self.get_attr(name) for name in sorted(self._node_def().attr)}

    def get_attr(self, name: str) -> Any:
        """An attribute's value, in a form that `OperationBuilder.set_attr` takes back.

        Strings are `bytes`, tensors are `Tensor`s, shapes are tuples, and types are numpy dtypes
        or, where numpy has none of its own, names.
        """
        encoded = calls.c_string(name, "an attribute's name")
        with self._graph._handle:
            try:
                return attr_values.read(self._pointer, encoded)
            except InvalidArgumentError:
                if name in (known := self._node_def().attr):  # Its tensor is damaged.
                    raise
        names = ", ".join(sorted(known)) or "none"
        raise NotFoundError(f"operation {self._name!r} has no attribute {name!r}; it has {names}")

    def _node_def(self) -> Any:
        with self._graph._handle:
            node = calls.read(tensorflow().TF_OperationToNodeDef, self._pointer)
        return protos.message("tensorflow.NodeDef").FromString(node)

    def __repr__(self) -> str:
        kind = "of a closed graph" if self._graph.closed else self.type
        return f"<Operation {self._name!r} {kind}>"


class Output(_Element):
    """One output of an operation: a tensor that a session can fetch, or feed."""

    __slots__ = ("_native", "_operation")

    def __init__(self, operation: Operation, index: int = 0) -> None:
        if not isinstance(operation, Operation):
            raise calls.wrong_type("an output's operation", "an Operation", operation)
        index = calls.integer(index, "an output's index")
        if not 0 <= index < operation._output_count:
            raise OutOfRangeError(
                f"output index {index} is out of range: operation {operation.name!r} has "
                f"{operation._output_count} output(s)"
            )
        self._graph, self._operation = operation._graph, operation
        self._name = f"{operation.name}:{index}"
        self._native = (operation._pointer, index)  # cffi takes this for a TF_Output.

    @property
    def operation(self) -> Operation:
        """The operation that computes this output."""
        return self._operation

    @property
    def index(self) -> int:
        """This output's position among the operation's outputs."""
        return self._native[1]

    @property
    def dtype(self) -> DType | None:
        """The numpy type of the values: `object` for strings, None for resources and variants."""
        return datatypes.dtype_of(self._code)

    @property
    def type_name(self) -> str:
        """TensorFlow's name for the type, such as `float32`, `qint8` or `resource`."""
        return datatypes.name_of(self._code)

    @property
    def shape(self) -> datatypes.Shape:
        """The inferred shape, with None for an unknown size. None if even the rank is unknown."""
        api = tensorflow()
        with self._graph._handle as graph:
            rank = calls.call(api.TF_GraphGetTensorNumDims, graph, self._native)
            if rank < 0:
                return None
            sizes = ffi.new("int64_t[]", rank)
            calls.call(api.TF_GraphGetTensorShape, graph, self._native, sizes, rank)
        return tuple(None if size < 0 else size for size in sizes)

    @property
    def consumers(self) -> list[Operation]:
        """The operations that read this output, by name."""
        api = tensorflow()
        with self._graph._handle, self._graph._handle.editing:
            count = api.TF_OperationOutputNumConsumers(self._native)
            found = ffi.new("TF_Input[]", count)
            api.TF_OperationOutputConsumers(self._native, found, count)
            return _by_name(self.graph, {edge.oper for edge in found})

    @property
    def _code(self) -> int:
        with self._graph._handle:
            return datatypes.base(tensorflow().TF_OperationOutputType(self._native))

    def __repr__(self) -> str:
        if self._graph.closed:
            return f"<Output {self._name!r} of a closed graph>"
        return f"<Output {self._name!r} {datatypes.describe(self._code, self.shape)}>"


class _GraphHandle(Handle):
    def __init__(self) -> None:
        api = tensorflow()
        super().__init__(api.TF_NewGraph(), api.TF_DeleteGraph, "the graph")
        # The library locks the graph for a change, but not to read a node's outgoing edges.
        self.editing = threading.RLock()

    def _after_fork(self) -> None:
        if self._count and not self._fork_error:  # A thread that is gone may hold a lock.
            self._fork_error = "the graph was in use when the process forked; load it again"
        super()._after_fork()


class GraphView(Closing):
    """The part of `Graph` that finds operations. What adds them is built on this module."""

    def __init__(self) -> None:
        self._handle = _GraphHandle()
        # The ops in the graph and in its functions, each noted before any session can run it.
        self._op_types: set[str] = set()
        self._after_close: list[Callable[[], object]] = []

    def operation(self, name: str) -> Operation:
        """The operation of this name."""
        if found := self._find(name):
            return found
        hint = naming.suggest(name, (operation.name for operation in self))
        raise NotFoundError(f"the graph has no operation {name!r}{hint}")

    def output(self, name: str) -> Output:
        """The output named `operation:index`. A bare operation's name means its first output."""
        node, index = split_name(name)
        return self.operation(node).output(index)

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._handle.closed

    def close(self) -> None:
        """Close the graph's sessions, once their runs end, and free the graph. Safe to repeat."""
        self._handle.close()
        for clean_up in self._after_close:
            clean_up()

    def __contains__(self, name: object) -> bool:
        if isinstance(name, Operation):
            return name.graph is self
        return isinstance(name, str) and "\0" not in name and self._find(name) is not None

    def __iter__(self) -> Iterator[Operation]:
        position = ffi.new("size_t *")
        while True:
            with self._handle as graph:
                if not (pointer := tensorflow().TF_GraphNextOperation(graph, position)):
                    return
                operation = Operation(self, pointer)
            yield operation

    def _find(self, name: str) -> Operation | None:
        encoded = calls.c_string(name, "an operation's name")
        with self._handle as graph:
            pointer = tensorflow().TF_GraphOperationByName(graph, encoded)
            return Operation(self, pointer) if pointer else None

    def _as_element(self, value: Any, what: str, kinds: str) -> Operation | Output:
        """As in TensorFlow 1, `x:0` names an output and `x` an operation."""
        if isinstance(value, str):
            return self.output(value) if ":" in value else self.operation(value)
        if not isinstance(value, (Output, Operation)):
            raise calls.wrong_type(what, f"{kinds} or its name", value)
        if value._graph is self:
            return value
        if value._graph.closed:
            raise ClosedError(f"{what} {value.name!r} belongs to a graph that is closed")
        raise InvalidArgumentError(f"{what} {value.name!r} belongs to a different graph")

    def _as_output(self, value: Any, what: str) -> Output:
        """The same, where a name, or an operation with a sole output, stands for that output."""
        if isinstance(value, str):
            return self.output(value)
        found = self._as_element(value, what, "an Output")
        if isinstance(found, Operation) and found._output_count != 1:
            raise calls.wrong_type(what, "an Output or its name", value)
        return found.output() if isinstance(found, Operation) else found

    def _as_operation(self, value: Any, what: str) -> Operation:
        """The same, where an output stands for its operation."""
        found = self._as_element(value, what, "an Operation")
        return found.operation if isinstance(found, Output) else found


def split_name(name: str) -> tuple[str, int]:
    """The operation's name and the index in an output's name."""
    match = _OUTPUT_NAME.fullmatch(name) if isinstance(name, str) else None
    return (match[1], int(match[2])) if match else (name, 0)


def _by_name(graph: GraphView, pointers: Any) -> list[Operation]:
    return sorted((Operation(graph, pointer) for pointer in pointers), key=lambda op: op.name)
