"""Runs one op through `tfpkg.Ops`: at once, or by adding it to a graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import tfpkg.tf
from tfpkg._tensors import config, graphs, nest
from tfpkg._tensors.dtypes import DType, as_dtype
from tfpkg._tensors.graphs import Graph, SymbolicTensor
from tfpkg._tensors.shapes import TensorShape
from tfpkg._tensors.tensors import EagerTensor, Tensor, convert, is_tensor
from tfpkg.tf._ops.ops import op_def_of

_NEED_SHAPES = ("space_to_batch_nd", "batch_to_space_nd")  # No graph takes these without.


def run(op: str, *inputs: Any, **attrs: Any) -> Any:
    """The result of the op that `Ops` calls `op`. An attribute that is None keeps its default."""
    groups = _operands(op_def := op_def_of(op), inputs)
    attrs = {key: _attribute(value) for key, value in attrs.items() if value is not None}
    for attr in op_def.attr:
        if attr.name in attrs and attr.type == "type":
            attrs[attr.name] = as_dtype(attrs[attr.name]).name
    flat = [tensor for group in groups for tensor in group]
    if graph := graph_for(flat):
        return add(graph, op, *_arguments(op, groups), **attrs)
    types = tuple(tuple(tensor.dtype.name for tensor in group) for group in groups)
    shapes = tuple(tensor._array.shape for tensor in flat) if op in _NEED_SHAPES else ()
    return kernel(op, types, shapes, **attrs)(*(tensor._array for tensor in flat))


def _operands(op_def: Any, inputs: tuple[Any, ...]) -> list[list[Any]]:
    """The tensors for each input. As in TensorFlow, a plain value takes the type of its peers."""
    pairs = zip(op_def.input_arg, inputs, strict=True)
    groups = [(arg, list(x) if arg.number_attr else [x]) for arg, x in pairs]
    types = {arg.type_attr: x.dtype for arg, xs in groups[::-1] for x in xs[::-1] if is_tensor(x)}

    def operand(arg: Any, value: Any) -> Tensor:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if dtype := arg.type or types.get(arg.type_attr):
            return convert(value, dtype)
        tensor = _allowed(value, next(attr for attr in op_def.attr if attr.name == arg.type_attr))
        types[arg.type_attr] = tensor.dtype
        return tensor

    return [[x if is_tensor(x) else operand(arg, x) for x in xs] for arg, xs in groups]


def _allowed(value: Any, attr: Any) -> Tensor:
    """A value of its own type if the op allows that, or else of the op's default type."""
    tensor, allowed = convert(value), attr.allowed_values.list.type
    if not allowed or tensor.dtype.as_datatype_enum in allowed:
        return tensor
    # An empty shape, or an empty list of axes, would otherwise be one of floats.
    return convert(value, attr.default_value.type or ("int32" if tensor.shape == [0] else None))


def _arguments(op: str, groups: Any) -> list[Any]:
    """The same as `Ops` takes them, with a list only for an input that is one."""
    pairs = zip(op_def_of(op).input_arg, groups, strict=True)
    return [group if arg.number_attr else group[0] for arg, group in pairs]


def graph_for(tensors: list[Tensor]) -> Graph | None:
    """The graph that an op on these tensors joins, or None if the op is to run now."""
    for tensor in tensors:
        if isinstance(tensor, SymbolicTensor):
            return tensor.graph
    return None if graphs.executing_eagerly() else graphs.get_default_graph()


def add(graph: Graph, op: str, *args: Any, name: str | None = None, **attrs: Any) -> Any:
    """Add an operation under a free name, and return its outputs, or itself if it has none."""
    graph._require_growable()
    name = graph._claim(name or op.title().replace("_", ""))
    args = nest.map_structure(lambda x: graph._output(x) if is_tensor(x) else x, args)
    attrs = {key: _attribute(value) for key, value in attrs.items()}
    result = getattr(graph._ops, op)(*args, name=name, **attrs)
    if isinstance(result, tfpkg.tf.Operation):
        return graph._node(result)
    return nest.map_structure(graph._tensor, result)


def named(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function TensorFlow's last parameter, `name`, which names its result in a graph."""
    parameters = Signature.from_callable(function).parameters.values()
    count = sum(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)

    @functools.wraps(function)
    def wrapper(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if len(args) == count + 1 and isinstance(args[-1], str | None):
            args, name = args[:-1], args[-1]
        result = function(*args, **kwargs)
        if not isinstance(result, Tensor) or not (graph := graph_for([result])):
            return result
        if isinstance(result, SymbolicTensor) and not name:
            return result
        renamed = add(graph, "identity", result, name=name)
        renamed.set_shape(result.shape)
        return renamed

    return wrapper


def one_op(op: str, required: str, /, **defaults: Any) -> Callable[..., Any]:
    """A function of TensorFlow's that is one op. An argument that is None has its default.

    It takes the parameters that `required` lists, and then `defaults`. The first of them are the
    op's inputs, under any names, and the rest are its attributes.
    """
    names, kind = [*required.split(), *defaults], Parameter.POSITIONAL_OR_KEYWORD
    signature = Signature(
        [Parameter(key, kind, default=defaults.get(key, Parameter.empty)) for key in names]
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        values = {key: defaults.get(key) if given.get(key) is None else given[key] for key in names}
        inputs = [values.pop(key) for key in names[: len(op_def_of(op).input_arg)]]
        return run(op, *inputs, **values)

    call.__name__, call.__doc__ = op, f"The result of the op `{op}`."
    call.__signature__ = signature  # type: ignore[attr-defined]
    return named(call)


def _attribute(value: Any) -> Any:
    """An attribute's value as `Ops` takes it, and as a cache can hash it."""
    if isinstance(value, EagerTensor):
        value = value._array.tolist()
    if isinstance(value, TensorShape):
        return value._sizes
    if isinstance(value, list | tuple):
        return tuple(map(_attribute, value))
    return value.name if isinstance(value, DType) else value


@functools.lru_cache(maxsize=256)
def kernel(
    op: str, types: tuple[Any, ...], shapes: tuple[Any, ...], **attrs: Any
) -> Callable[..., Any]:
    """A session of one op, for inputs of these types and of any shape unless `shapes` has them."""
    ops = tfpkg.tf.Ops(tfpkg.tf.Graph())
    known = iter(shapes)
    inputs = nest.map_structure(lambda kind: ops.placeholder(kind, shape=next(known, None)), types)
    outputs = getattr(ops, op)(*_arguments(op, inputs), **attrs)
    session = tfpkg.tf.Session(ops.graph, **config.for_one_op())
    call = session.make_callable(nest.flatten(outputs), nest.flatten(inputs))
    if isinstance(outputs, tfpkg.tf.Operation):
        return lambda *arrays: call(*arrays)[0]
    names = [output.type_name for output in nest.flatten(outputs)]
    if isinstance(outputs, tfpkg.tf.Output):  # As most ops have. It spares a walk over a nest.
        return lambda *arrays: EagerTensor(*call(*arrays), *names)
    return lambda *arrays: nest.pack_sequence_as(outputs, [*map(EagerTensor, call(*arrays), names)])
