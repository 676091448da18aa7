"""TensorFlow's Android inference interface: fill nodes, run, read nodes."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array
from tfpkg._tensor_spec import tensor_name
from tfpkg._util.closing import Closing
from tfpkg.errors import ClosedError, FailedPreconditionError, InvalidArgumentError, NotFoundError
from tfpkg.sources import Source
from tfpkg.tf._capi import calls
from tfpkg.tf._graph import Graph
from tfpkg.tf._messages import graph_defs
from tfpkg.tf._session import Session
from tfpkg.tf._tensor import aligned_copy, typed_array


class InferenceInterface(Closing):
    """A frozen graph with its current inputs and latest outputs.

    A node is named `x` or `x:0`. Instances share nothing. One instance holds one set of inputs, so
    give each thread its own, or share a `Session`.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._closed = False
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, Array] = {}
        self._run_count = 0
        self._last_time = self._total_time = 0.0

    def initialize(
        self,
        source: Source,
        *,
        max_bytes: int | None = graph_defs.MAX_BYTES,
        **session_options: Any,
    ) -> None:
        """Load a GraphDef, with the keywords of `Session`. A second call does nothing."""
        with self._lock:
            self._check_open()
            if self._session is None:
                graph = Graph.load(source, max_bytes=max_bytes)
                self._session = Session(graph, **session_options)

    @property
    def graph(self) -> Graph:
        """The graph that `initialize` loaded."""
        return self._ready().graph

    def fill_node(self, name: str, data: object, shape: Iterable[int] | None = None) -> None:
        """Set an input to a copy of `data`, for every run until the input is filled again.

        `data` is converted to the node's type. With `shape` it may be flat, but must hold exactly
        that many elements.
        """
        node = self.graph.output(name)
        _, array = typed_array(data, node.type_name, f"node {name!r}")
        array = array if shape is None else _reshaped(array, shape, f"node {name!r}")
        self._inputs[node.name] = aligned_copy(array)

    def run_inference(self, names: str | Iterable[str]) -> None:
        """Compute these nodes, for `read_node`. The outputs of the run before are dropped."""
        session = self._ready()
        self._outputs = {}
        listed = [names] if isinstance(names, str) else calls.items(names, "names", "a list")
        fetches = [_tensor_name(name) for name in listed]
        inputs = dict(self._inputs)
        run = session.make_callable(fetches, inputs.keys())
        start = time.perf_counter()
        values = run(*inputs.values())
        elapsed = time.perf_counter() - start
        with self._lock:
            self._outputs = dict(zip(fetches, values, strict=True))
            self._run_count += 1
            self._last_time = elapsed
            self._total_time += elapsed

    def read_node(self, name: str, out: Any = None) -> Array:
        """A copy of a node's value from the last run.

        With `out`, a writable array or buffer of any shape but exactly as many elements, the value
        goes there, and the result is an array over `out`.
        """
        self._ready()
        outputs = self._outputs
        if (value := outputs.get(_tensor_name(name))) is None:
            raise NotFoundError(
                f"node {name!r} was not fetched by the last run, which has "
                f"{', '.join(outputs) or 'no outputs'}; name it in run_inference()"
            )
        if out is None:
            return value.copy()
        target = _writable(out)
        if target.size != value.size:
            raise InvalidArgumentError(
                f"node {name!r} holds {value.size} element(s), as "
                f"{arrays.describe(value.dtype, value.shape)}, but out holds {target.size}"
            )
        target[...] = arrays.convert(value, target.dtype, "out").reshape(target.shape)
        return target

    @property
    def run_count(self) -> int:
        """How many runs have succeeded."""
        return self._run_count

    @property
    def last_run_time(self) -> float:
        """The seconds that the last run took, or 0 before the first."""
        return self._last_time

    @property
    def mean_run_time(self) -> float:
        """The mean seconds of all runs, or 0 before the first."""
        return self._total_time / max(self._run_count, 1)

    def close(self) -> None:
        """Free the graph, the inputs and the outputs. Safe to repeat."""
        with self._lock:
            self._closed = True
        if self._session is not None:
            self._session.graph.close()
        self._inputs, self._outputs = {}, {}

    def _check_open(self) -> None:
        if self._closed:
            raise ClosedError("the inference interface is closed")

    def _ready(self) -> Session:
        self._check_open()
        if self._session is None:
            raise FailedPreconditionError("there is no graph yet; call initialize(source) first")
        return self._session


def _tensor_name(name: object) -> str:
    return tensor_name(calls.c_string(name, "a node's name").decode())


def _reshaped(array: Array, shape: object, what: str) -> Array:
    given = arrays.convert(shape, np.dtype(np.int64), "shape")
    if given.ndim > 1 or (given < 0).any():
        raise InvalidArgumentError(f"shape must be a list of sizes of 0 or more, not {shape!r}")
    if (count := math.prod(sizes := tuple(given.ravel().tolist()))) != array.size:
        raise InvalidArgumentError(
            f"{what} got {array.size} element(s) for the shape {sizes}, which holds {count}"
        )
    try:
        return array.reshape(sizes)
    except ValueError as error:
        raise InvalidArgumentError(f"numpy refuses the shape of {what}: {error}") from None


def _writable(out: Any) -> Array:
    try:
        target = out if isinstance(out, np.ndarray) else np.asarray(memoryview(out))
    except (TypeError, ValueError):
        raise calls.wrong_type("out", "an array or another writable buffer", out) from None
    if not target.flags.writeable:
        raise InvalidArgumentError("out is read-only; give a writable array or buffer")
    return target
