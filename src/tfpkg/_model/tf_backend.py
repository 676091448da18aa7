"""A SavedModel or a GraphDef behind `tfpkg.load`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfpkg import sources
from tfpkg._model.backend import DEFAULT_SIGNATURE, Backend, Endpoint
from tfpkg._model.spec import TensorSpec
from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidArgumentError, InvalidTypeError
from tfpkg.tf import Graph, SavedModel, Session
from tfpkg.tf._describe import graph_signature
from tfpkg.tf._signatures import SignatureDef, TensorInfo

_BATCH_BYTES = 1 << 20


class _Running(NamedTuple):
    """A session, what owns it, and the callables made on it so far."""

    session: Session
    owner: SavedModel | Session
    callables: dict[str, Any]


class SessionBackend(Backend):
    """One session, which `reset` replaces. Calls from several threads overlap."""

    def __init__(
        self,
        start: Callable[[], _Running],
        running: _Running,
        signatures: Mapping[str, SignatureDef],
        graph: Graph | None = None,
    ) -> None:
        self._start, self._graph = start, graph
        self._present = [running]  # Shared with the endpoints, which must not refer to us.
        self._resetting = threading.Lock()
        self.endpoints = {
            key: _SessionEndpoint(self._present, key, signature)
            for key, signature in signatures.items()
        }

    def reset(self) -> None:
        """Start a new session, restored as the first one was."""
        with self._resetting:
            old, self._present[0] = self._present[0], self._start()
            old.owner.close()

    def cancel(self) -> None:
        """The C API cannot stop a run."""

    def close(self) -> None:
        """Wait for the runs in progress, and free everything."""
        self._present[0].owner.close()
        if self._graph is not None:
            self._graph.close()


def saved_model(
    place: sources._Place, *, threads: int | None = None, **options: Any
) -> SessionBackend:
    """Load a SavedModel's folder."""

    def start() -> _Running:
        model = SavedModel(place, **options, **_threading(threads))
        return _Running(model.session, model, {})

    running = start()
    assert isinstance(running.owner, SavedModel)
    return SessionBackend(start, running, running.owner.signatures)


def graph_def(
    place: sources._Place,
    *,
    threads: int | None = None,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    **options: Any,
) -> SessionBackend:
    """Load a GraphDef. Inputs default to its placeholders, and outputs to what nothing reads."""
    graph = Graph.load(place, **options)
    found = graph_signature(graph) if inputs is None or outputs is None else SignatureDef({}, {})
    signature = SignatureDef(
        found.inputs if inputs is None else _named(graph, inputs, "inputs"),
        found.outputs if outputs is None else _named(graph, outputs, "outputs"),
    )
    start = partial(_start_session, graph, threads)
    return SessionBackend(start, start(), {DEFAULT_SIGNATURE: signature}, graph)


def specs(infos: Mapping[str, TensorInfo]) -> dict[str, TensorSpec]:
    """A signature's tensors, as `Signature` shows them."""
    return {key: TensorSpec(info.name, info.dtype, info.shape) for key, info in infos.items()}


class _SessionEndpoint(Endpoint):
    def __init__(self, present: list[_Running], key: str, signature: SignatureDef) -> None:
        self._present, self._key = present, key
        self.inputs, self.outputs = specs(signature.inputs), specs(signature.outputs)

    @property
    def batch_bytes(self) -> int:
        return _BATCH_BYTES

    def run(self, arrays: Sequence[Array], lane: int | None = None) -> dict[str, Array]:
        session, _, callables = self._present[0]
        if self._key not in callables:
            graph = session.graph
            fetches, feeds = (
                [graph.output(spec.name) for spec in ports.values()]
                for ports in (self.outputs, self.inputs)
            )
            callables[self._key] = session.make_callable(fetches, feeds)
        return dict(zip(self.outputs, callables[self._key](*arrays), strict=True))

    def lanes(self, wanted: int | None) -> int:
        # A session spreads each run over the cores, and any of its runs may change its state.
        return wanted or 1


def _threading(threads: int | None) -> dict[str, Any]:
    return {"intra_op_threads": threads, "inter_op_threads": -1 if threads == 1 else None}


def _start_session(graph: Graph, threads: int | None) -> _Running:
    session = Session(graph, **_threading(threads))
    return _Running(session, session, {})


def _named(graph: Graph, names: Any, what: str) -> dict[str, TensorInfo]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) for name in listed):
        raise InvalidTypeError(f"{what} is a list of tensor names, such as ['x:0'], not {names!r}")
    if len(set(listed)) < len(listed):
        raise InvalidArgumentError(f"{what} names a tensor twice: {listed}")
    tensors = {name: graph.output(name if ":" in name else f"{name}:0") for name in listed}
    return {name: TensorInfo(t.name, t.dtype, t.shape) for name, t in tensors.items()}
