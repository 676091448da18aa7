"""Tensors and variables, as Keras makes and reads them."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import common
from keras.src.backend.common import global_state
from keras.src.backend.common import name_scope as scopes

from tfpkg._tensors import arrays, config, graphs, slicing, tensors
from tfpkg._tensors.execution import add, run

is_tensor, device_scope = tensors.is_tensor, config.device
convert_to_numpy, slice, unstack = np.array, slicing.slice, arrays.unstack

AWAITS_WEIGHTS = "tfpkg_awaits_weights"  # In Keras's state for the thread.


class name_scope(scopes.name_scope):
    """Names the nodes of a graph after the layers that made them."""

    def __enter__(self) -> Any:
        self._blocks = ExitStack()
        if graph := graphs.being_traced():
            self._blocks.enter_context(graph.name_scope(node_name(self.name)))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._blocks.close()


def node_name(name: str) -> str:
    """The nearest name that a graph takes."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII).lstrip("_-") or "unnamed"


class Variable(common.KerasVariable):
    _value: Any

    def _initialize_with_initializer(self, initializer: Any) -> None:
        if global_state.get_global_attribute(AWAITS_WEIGHTS):  # A file is about to give the value.
            self._value, self._initializer = None, initializer
        else:
            super()._initialize_with_initializer(initializer)

    def _initialize(self, value: Any) -> None:
        self._value = tensors.convert(value)  # A tensor of its own, with no mask attached.

    _direct_assign = _initialize

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Any:
        return convert_to_tensor(value, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.value, dtype)  # Keras's own method fails on numpy 1.

    def __tf_tensor__(self) -> Any:
        return self.value


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    dtype = None if dtype is None else common.standardize_dtype(dtype)
    if isinstance(x, Variable):
        x = x.value
    elif not is_tensor(x):  # Python's floats keep their precision, and its integers their range.
        x = tensors.convert(x, dtype if dtype and "float" in dtype else None)
    return x if dtype in (None, x.dtype.name) else arrays.cast(x, dtype)


stop_gradient = convert_to_tensor


def cast(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, common.standardize_dtype(dtype))


def shape(x: Any) -> tuple[Any, ...]:
    return tuple(
        x.shape if isinstance(x, common.KerasTensor) else arrays.sizes_of(tensors.convert(x))
    )


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with common.StatelessScope(), common.SymbolicScope(), graphs.tracing() as graph:
        args, kwargs = tree.map_structure(lambda x: placeholder_for(x, graph), (args, kwargs))
        return tree.map_structure(spec_of, fn(*args, **kwargs))


def placeholder_for(x: Any, graph: graphs.Graph, name: str | None = None) -> Any:
    """A tensor of the graph in place of a `KerasTensor`. Anything else stays as it is."""
    is_spec = isinstance(x, common.KerasTensor)
    return add(graph, "placeholder", x.dtype, shape=x.shape, name=name) if is_spec else x


def spec_of(x: Any) -> Any:
    """The reverse of `placeholder_for`."""
    return common.KerasTensor(tuple(x.shape), x.dtype.name) if is_tensor(x) else x


def custom_gradient(fun: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: fun(*args, **kwargs)[0]


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    updates = cast(updates, convert_to_tensor(inputs).dtype)
    return run(f"tensor_scatter_{reduction or 'update'}", inputs, indices, updates)
