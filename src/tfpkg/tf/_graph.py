"""A dataflow graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow
from tfpkg.errors import AlreadyExistsError, ModelError, NotFoundError, StatusError
from tfpkg.sources import Source
from tfpkg.tf import _gradients
from tfpkg.tf._analysis import side_effects
from tfpkg.tf._builder import OperationBuilder
from tfpkg.tf._capi import calls, naming, registry
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import graph_defs, node_defs
from tfpkg.tf._operation import GraphView, Output, split_name
from tfpkg.tf._repairs import leftovers


class Graph(GraphView):
    """A TensorFlow graph: operations, and the tensors that flow between them.

    Iterating gives the operations in the order they were added. Any thread may use a graph.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last_outline: tuple[Any, set[str]] = None, set()
        self._name_counts: dict[str, int] = {}

    @classmethod
    def load(
        cls,
        source: Source,
        *,
        prefix: str | None = None,
        max_bytes: int | None = graph_defs.MAX_BYTES,
    ) -> Self:
        """A new graph from a GraphDef. The arguments are those of `import_graph_def`."""
        graph = cls()
        graph.import_graph_def(source, prefix=prefix, max_bytes=max_bytes)
        return graph

    def import_graph_def(
        self,
        source: Source,
        *,
        prefix: str | None = None,
        max_bytes: int | None = graph_defs.MAX_BYTES,
        input_map: Mapping[str, Output | str] | None = None,
    ) -> None:
        """Add the operations of a GraphDef, binary or text, under an unused `prefix/` if given.

        A source over 512 MiB warns, and a source over `max_bytes` is refused unread. If the import
        fails, no operation is added. `input_map` makes the new operations read outputs of this
        graph in place of the tensors that it names.
        """
        scope = naming.prefix(prefix)
        found = graph_defs.find(source, max_bytes, "graph")
        if not isinstance(input_map, Mapping | None):
            raise calls.wrong_type("input_map", "a mapping from names to outputs", input_map)
        program = Program(found)
        program.on_cluster = True  # A session of this graph may be on any server.
        with graph_defs.expecting_damage(found.name):
            leftovers.repair(program)
        nodes = program.nodes() if input_map else {}
        if unknown := [key for key in input_map or () if split_name(key)[0] not in nodes]:
            raise NotFoundError(f"input_map names {unknown[0]!r}, which {found.name} does not have")
        self._import(program.graph_def, found.name, program.serialized, scope, input_map)

    def _import(
        self,
        graph_def: Any,
        name: str,
        data: memoryview | None = None,
        prefix: bytes = b"",
        input_map: Mapping[str, Output | str] | None = None,
    ) -> None:
        """Add a GraphDef message. `data` is the message in serialized form, if that is at hand."""
        api = tensorflow()
        options = ffi.gc(api.TF_NewImportGraphDefOptions(), api.TF_DeleteImportGraphDefOptions)
        api.TF_ImportGraphDefOptionsSetPrefix(options, prefix)
        for key, value in (input_map or {}).items():
            node, index = split_name(calls.c_string(key, "a key of input_map").decode())
            output = self._as_output(value, f"input_map[{key!r}]")
            api.TF_ImportGraphDefOptionsAddInputMapping(
                options, node.encode(), index, output._native
            )
        self._op_types.update(graph_defs.vet(graph_def, name))
        buffer = calls.BufferView(graph_def.SerializeToString() if data is None else data)
        with self._handle as graph, self._handle.editing:
            if prefix:
                self._check_unused(f"{prefix.decode()}/")
            try:
                calls.call(api.TF_GraphImportGraphDef, graph, buffer.pointer, options)
            except StatusError as error:
                if missing := registry.lacking(registry.count_ops(graph_def)):
                    raise registry.unsupported(name, missing) from error
                raise ModelError(f"cannot import {name}: {error}") from error

    def to_graph_def(self) -> bytes:
        """The graph as a serialized GraphDef, which `load` takes."""
        with self._handle as graph:
            return calls.read(tensorflow().TF_GraphToGraphDef, graph)

    def op_builder(self, type: str, name: str) -> OperationBuilder:
        """Start an operation that runs the op `type`, such as `MatMul`."""
        return OperationBuilder(self, type, name)

    def gradients(
        self,
        ys: Output | str | Sequence[Output | str],
        xs: Output | str | Sequence[Output | str],
        grad_ys: Output | str | Sequence[Output | str] | None = None,
        *,
        prefix: str | None = None,
    ) -> list[Output]:
        """Add operations that compute the derivative of the sum of `ys` for each of `xs`.

        `grad_ys` holds a weight for each of `ys`, of its type and shape; the default is ones. The
        new operations are named under `prefix`, which must be unused, or else under `gradients`.
        """
        return _gradients.add(self, ys, xs, grad_ys, prefix)

    def _outline(self, edges: Sequence[str] = ()) -> Any:
        """The graph as a GraphDef with no weights, from a time when it had these edges."""
        outline, names = self._last_outline
        if outline is None or not names.issuperset(map(node_defs.node_of, edges)):
            outline = graph_defs.outline(self.to_graph_def())
            self._last_outline = outline, {node.name for node in outline.node}
        return outline

    def _effects(self, fetches: Sequence[str], feeds: Sequence[str]) -> side_effects.Effects:
        """What a run changes in its session."""
        if not side_effects.may_have_any(set(self._op_types)):
            return side_effects.Effects()
        return side_effects.find(self._outline(fetches), fetches, feeds)

    def _check_unused(self, scope: str) -> None:
        """Despite its header, the library would add a second operation of the same name."""
        for operation in self:
            if operation.name.startswith(scope):
                raise AlreadyExistsError(
                    f"the prefix {scope!r} is in use, by {operation.name!r}; choose another"
                )

    def _unique_name(self, name: str) -> str:
        """`name`, or else `name_1`, `name_2`..., never the same name twice."""
        counts, candidate = self._name_counts, name
        with self._handle, self._handle.editing:
            while candidate in counts or candidate in self:
                counts[name] = counts.get(name, 0) + 1
                candidate = f"{name}_{counts[name]}"
            counts[candidate] = 0
        return candidate
