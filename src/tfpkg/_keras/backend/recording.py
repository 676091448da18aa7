"""A model's call as a graph in this process, which is what makes `predict` fast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src.backend import common

import tfpkg.tf
from tfpkg._tensors import config, graphs, tensors
from tfpkg._tensors.control_flow import refilled, tensors_in
from tfpkg._tensors.execution import add


class _Reads(common.StatelessScope):
    """Notes the variables that a call reads, since the graph holds their values as constants."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[int, tuple[Any, Any]] = {}
        self.assignments = tensors.Variable.assignments

    def get_current_value(self, variable: Any) -> Any:
        self.values[id(variable)] = variable, variable._value
        return super().get_current_value(variable)

    def are_current(self) -> bool:
        same = all(variable._value is value for variable, value in self.values.values())
        return same and self.assignments == tensors.Variable.assignments


class Recording:
    """Calls a function of batches. As in TensorFlow, a size that has varied is left open."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._graphs: dict[Any, tuple[Any, Any, Any]] = {}

    def __call__(self, data: Any) -> Any:
        leaves = tensors_in(data)
        key = repr(refilled(data, [(x.dtype, x.ndim) for x in leaves]))
        shapes = [[None, *x.shape[1:]][: x.ndim] for x in leaves]
        known, reads, run = self._graphs.get(key, (shapes, None, None))
        shapes = [[a if a == b else None for a, b in sizes] for sizes in map(zip, shapes, known)]
        if reads is None or (run and not (shapes == known and reads.are_current())):
            run = self._record(data, list(zip(leaves, shapes, strict=True)), reads := _Reads())
            self._graphs[key] = shapes, reads, run
        if run and reads.are_current():  # It is not if the call has only now made its weights.
            return run(*(x._array for x in leaves))
        return self._function(refilled(data, leaves))

    def _record(self, data: Any, inputs: list[tuple[Any, Any]], reads: _Reads) -> Any:
        """None for a call that assigns to variables or needs values, and so runs op by op."""
        with graphs.tracing() as graph:
            feeds = [add(graph, "placeholder", x.dtype.name, shape=shape) for x, shape in inputs]
            try:
                with reads:
                    results = self._function(refilled(data, feeds))
                fetches = [*map(graph._output, tensors_in(results))]
            except Exception:  # If the fault is the model's, it will show again op by op.
                return None
        if reads.state_mapping:
            return None
        session = tfpkg.tf.Session(graph._native, **config.for_session())
        run = session.make_callable(fetches, [feed._native for feed in feeds])
        return lambda *arrays: refilled(results, run(*arrays))
