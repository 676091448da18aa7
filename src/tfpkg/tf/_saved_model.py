"""Loading a SavedModel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from tfpkg import sources
from tfpkg._native import protos
from tfpkg._native.arrays import Array
from tfpkg._tensor_spec import TensorSpec, tensor_name
from tfpkg._util.closing import Closing
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._graph import Graph
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._loading.saved_functions import Match, Trace
from tfpkg.tf._loading.saved_objects import ObjectGraph
from tfpkg.tf._messages import graph_defs, node_defs
from tfpkg.tf._running.threads import claim_threads
from tfpkg.tf._serving.preparing import Preparation
from tfpkg.tf._serving.variables import Variables
from tfpkg.tf._session import Session
from tfpkg.tf._signatures import SignatureDef, TensorInfo


class SavedModel(Closing):
    """A SavedModel's graph, in a session that has its variables restored and its tables filled.

    `directory` is the folder that holds `saved_model.pb`, or a serving folder of numbered versions,
    on disk or among a package's resources. `tags` picks one of its graphs; the default is the graph
    tagged `serve`, or else the graph with no tags, or else the only graph. `max_bytes` limits the
    size of `saved_model.pb`. The other keywords are those of `Session`.
    """

    def __init__(
        self,
        directory: sources.Source,
        *,
        tags: str | Iterable[str] | None = None,
        max_bytes: int | None = graph_defs.MAX_BYTES,
        **session_options: Any,
    ) -> None:
        found = graph_defs.find(directory, max_bytes, "saved_model")
        claim_threads()
        program = Program(found, tags)
        program.on_cluster = bool(session_options.get("target"))
        self._graph, self._tags = Graph(), program.tags
        try:
            preparation = Preparation(program, self._graph)
            self._session = preparation.build().open(self._graph, **session_options)
        except BaseException:
            self.close()
            raise
        saved = program.meta_graph.signature_def
        self._signatures = {
            key: SignatureDef(_infos(offer.inputs), _infos(offer.outputs), saved[key].method_name)
            for key, offer in preparation.offers.items()
        }
        # A TensorFlow 1 graph can be large, and has no objects that would need it later.
        meta_graph = protos.message("tensorflow.MetaGraphDef")()
        self._objects = program.objects if program.objects.nodes else ObjectGraph(meta_graph)
        self._calls: dict[str, Callable[..., list[Array]]] = {}
        self._variables = Variables(self._graph)

    @property
    def graph(self) -> Graph:
        """The graph."""
        return self._graph

    @property
    def session(self) -> Session:
        """The session that holds the model's state."""
        return self._session

    @property
    def tags(self) -> frozenset[str]:
        """The tags of the graph that was loaded."""
        return self._tags

    @property
    def signatures(self) -> Mapping[str, SignatureDef]:
        """The tensors to feed and fetch for each way to call the model, by its name."""
        return MappingProxyType(self._signatures)

    def close(self) -> None:
        """Close the session, once its runs end, and the graph. Safe to repeat."""
        self._graph.close()

    def _call(self, match: Match) -> list[Array]:
        """Run the trace of a saved function that takes a call, and return its flat results."""
        trace, values = match.trace, match.values.values()
        if trace.name not in self._calls:
            with self._graph._handle, self._graph._handle.editing:
                self._calls[trace.name] = self._calls.get(trace.name) or self._add_call(trace)
        return self._calls[trace.name](*(x for v in values for x in getattr(v, "parts", [v])))

    def _add_call(self, trace: Trace) -> Callable[..., list[Array]]:
        # A session that has been given an op with no kernel fails every later run.
        if refusal := self._objects.library.refusal("the function", calls=[trace.name]):
            raise refusal
        # An import under another version would change that of the model's graph.
        versions = self._objects.meta_graph.graph_def.versions
        addition = protos.message("tensorflow.GraphDef")(versions=versions)
        scope = self._graph._unique_name(dataflow.FUNCTION_SCOPE)
        call = self._objects.add_call(addition, trace, scope)
        added = {node.name for node in addition.node}
        edges = {edge for node in addition.node for edge in node.input}
        known = {tensor_name(edge): edge for edge in edges if node_defs.node_of(edge) not in added}
        self._graph._import(addition, "the function", input_map=known)
        return self._session.make_callable(call.fetches, call.feeds, targets=[call.node])

    def _read(self, number: int) -> Array:
        """The value of an object that is a variable, a constant or an asset."""
        name = self._tensor_of(number)
        if self._objects.nodes[number].HasField("variable"):
            name = node_defs.node_of(name)
            return self._variables.read(self._session, [name])[name][0]
        value: Array = self._session.run(name)
        return value

    def _assign(self, number: int, value: Array) -> None:
        """Give a variable another value."""
        self._variables.write(self._session, {node_defs.node_of(self._tensor_of(number)): [value]})

    def _tensor_of(self, number: int) -> str:
        if (name := self._objects.tensor(number)) is None:
            raise InvalidArgumentError("the model's graph holds no value for that object")
        return name


def _infos(specs: Mapping[str, TensorSpec]) -> dict[str, TensorInfo]:
    return {key: TensorInfo(spec.name, spec.dtype, spec.shape) for key, spec in specs.items()}
