"""Adding one operation to a graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self, TypeAlias

from tfpkg import errors
from tfpkg._native.libraries import tensorflow
from tfpkg.tf._capi import calls, naming, registry
from tfpkg.tf._capi.datatypes import DTypeLike
from tfpkg.tf._messages import attr_values, graph_defs
from tfpkg.tf._operation import GraphView, Operation, Output

_ShapeLike: TypeAlias = "Iterable[int | None] | None"


class OperationBuilder:
    """The description of one operation, from `Graph.op_builder`. Every setter returns the builder.

    Nothing reaches the graph before `build`, so a builder may be dropped at any point.
    """

    # The C API frees a description only by adding the operation, so Python holds the description.
    def __init__(self, graph: GraphView, type: str, name: str) -> None:
        self._graph, self._type = graph, calls.c_string(type, "an op's type")
        self._name = naming.node_name(name, "the operation's name")
        self._what = f"{type} {name!r}"
        with graph._handle as pointer:
            self._op_def = registry.op_def(type, pointer)
        if self._op_def is None:
            hint = naming.suggest(type, (op.name for op in registry.all_op_defs()))
            raise errors.NotFoundError(
                f"unknown op {type!r}{hint or '; a custom op needs tfpkg.load_op_library(path)'}"
            )
        self._inputs: list[Output | list[Output]] = []
        self._control_inputs: dict[Operation, None] = {}
        self._device = b""
        self._attrs: dict[str, Any] = {}
        self._built = False

    def add_input(self, input: Output | str) -> Self:
        """Set the op's next input."""
        self._check_open()
        self._inputs.append(self._graph._as_output(input, "the input"))
        return self

    def add_input_list(self, inputs: Iterable[Output | str]) -> Self:
        """Set the op's next input, where that is a list of tensors."""
        self._check_open()
        items = calls.items(inputs, "an input list", "a list of outputs")
        self._inputs.append([self._graph._as_output(item, "the input") for item in items])
        return self

    def add_control_input(self, operation: Operation | Output | str) -> Self:
        """Make the operation wait for another."""
        self._check_open()
        self._control_inputs[self._graph._as_operation(operation, "the control input")] = None
        return self

    def set_device(self, device: str) -> Self:
        """Ask for a device, such as `/device:CPU:0`."""
        self._check_open()
        self._device = naming.device_name(device)
        return self

    def set_attr(self, name: str, value: Any) -> Self:
        """Set an attribute, converting the value to the kind that the op's definition gives."""
        return self._set(name, None, value)

    def set_attr_string(self, name: str, value: str | bytes) -> Self:
        """Set a string attribute. Text is stored as UTF-8."""
        return self._set(name, "string", value)

    def set_attr_string_list(self, name: str, values: Iterable[str | bytes]) -> Self:
        """Set an attribute that is a list of strings."""
        return self._set(name, "list(string)", values)

    def set_attr_int(self, name: str, value: int) -> Self:
        """Set a 64-bit integer attribute."""
        return self._set(name, "int", value)

    def set_attr_int_list(self, name: str, values: Iterable[int]) -> Self:
        """Set an attribute that is a list of integers."""
        return self._set(name, "list(int)", values)

    def set_attr_float(self, name: str, value: float) -> Self:
        """Set a 32-bit float attribute."""
        return self._set(name, "float", value)

    def set_attr_float_list(self, name: str, values: Iterable[float]) -> Self:
        """Set an attribute that is a list of floats."""
        return self._set(name, "list(float)", values)

    def set_attr_bool(self, name: str, value: bool) -> Self:
        """Set a boolean attribute."""
        return self._set(name, "bool", value)

    def set_attr_bool_list(self, name: str, values: Iterable[bool]) -> Self:
        """Set an attribute that is a list of booleans."""
        return self._set(name, "list(bool)", values)

    def set_attr_type(self, name: str, value: DTypeLike) -> Self:
        """Set a type attribute, from a numpy dtype or a name such as `"qint8"` or `"string"`."""
        return self._set(name, "type", value)

    def set_attr_type_list(self, name: str, values: Iterable[DTypeLike]) -> Self:
        """Set an attribute that is a list of types."""
        return self._set(name, "list(type)", values)

    def set_attr_tensor(self, name: str, value: object) -> Self:
        """Set a tensor attribute to a copy of a `Tensor`, or of anything that `Tensor` takes."""
        return self._set(name, "tensor", value)

    def set_attr_tensor_list(self, name: str, values: Iterable[object]) -> Self:
        """Set an attribute that is a list of tensors."""
        return self._set(name, "list(tensor)", values)

    def set_attr_shape(self, name: str, value: _ShapeLike) -> Self:
        """Set a shape attribute. An unknown size is None or -1, and an unknown rank is None."""
        return self._set(name, "shape", value)

    def set_attr_shape_list(self, name: str, values: Iterable[_ShapeLike]) -> Self:
        """Set an attribute that is a list of shapes."""
        return self._set(name, "list(shape)", values)

    def build(self) -> Operation:
        """Add the operation to the graph. If that fails, graph and builder are as they were."""
        self._check_open()
        self._vet()
        self._graph._op_types.add(self._op_def.name)
        attrs = {name.encode(): attr.SerializeToString() for name, attr in self._attrs.items()}
        with self._graph._handle as graph, self._graph._handle.editing:
            if tensorflow().TF_GraphOperationByName(graph, self._name):
                raise errors.AlreadyExistsError(
                    f"duplicate name: the graph already has an operation {self._name.decode()!r}"
                )
            operation = Operation(self._graph, self._finish(graph, attrs))
        self._built, self._attrs = True, {}
        return operation

    def _finish(self, graph: Any, attrs: dict[bytes, bytes]) -> Any:
        api, status = tensorflow(), calls.new_status()
        description = api.TF_NewOperation(graph, self._type, self._name)
        api.TF_SetDevice(description, self._device)
        for item in self._inputs:
            if isinstance(item, list):
                api.TF_AddInputList(description, [output._native for output in item], len(item))
            else:
                api.TF_AddInput(description, item._native)
        for operation in self._control_inputs:
            api.TF_AddControlInput(description, operation._pointer)
        for name, data in attrs.items():  # `_set` has ruled out every error of these calls.
            api.TF_SetAttrValueProto(description, name, data, len(data), status)
        pointer = api.TF_FinishOperation(description, status)
        calls.check(status)
        return pointer

    def _set(self, name: str, kind: str | None, value: Any) -> Self:
        self._check_open()
        calls.c_string(name, "an attribute's name")
        what = f"attribute {name!r} of {self._what}"
        declared = self._declared_kind(name)
        if not (kind := kind or declared):
            raise errors.InvalidArgumentError(
                f"no definition gives the kind of {what}; use a typed setter"
            )
        if declared and kind != declared:
            raise errors.InvalidArgumentError(f"{what} takes {declared}, not {kind}")
        self._attrs[name] = attr_values.encode(kind, value, what)
        return self

    def _declared_kind(self, name: str) -> str | None:
        """None for the attributes that any operation may carry, which start with `_`."""
        if name == "_class":  # Colocation constraints, which the library reads itself.
            return "list(string)"
        for attr in self._op_def.attr:
            if attr.name == name:
                return str(attr.type)
        if name.startswith("_") and name.isascii():
            return None
        names = ", ".join(attr.name for attr in self._op_def.attr) or "none"
        raise errors.NotFoundError(
            f"op {self._op_def.name} has no attribute {name!r}; it has {names}"
        )

    def _check_open(self) -> None:
        if self._built:
            raise errors.FailedPreconditionError(
                f"{self._what} is already built; start another with graph.op_builder()"
            )
        self._graph._handle.require_open()

    def _vet(self) -> None:
        """Refuse what the library would abort on."""
        for arg in self._op_def.output_arg:
            count, most = self._attrs.get(arg.number_attr), registry.MOST_OUTPUTS
            if count is not None and count.i > most:
                raise errors.InvalidArgumentError(
                    f"{arg.number_attr} asks {self._what} for over {most:,} outputs"
                )
        is_constant = self._op_def.name in graph_defs.CONSTANT_OPS
        if is_constant and (fault := graph_defs.constant_fault(self._attrs)):
            raise errors.InvalidArgumentError(f"{self._what} has {fault}")
