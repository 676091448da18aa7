"""A SavedModel, a GraphDef or a checkpoint in one form, before the library sees it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tfpkg import sources
from tfpkg._native import protos
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.formats import SAVED_MODEL_FILES
from tfpkg._util.lazy import lazy
from tfpkg.errors import ModelError
from tfpkg.tf._capi import calls
from tfpkg.tf._loading.saved_objects import ObjectGraph
from tfpkg.tf._messages import graph_defs, node_defs

# What `tf.saved_model.save` and TensorFlow Hub, in turn, tag the graph for inference with.
_USUAL_TAGS = (frozenset({"serve"}), frozenset[str]())
_CHECKPOINTED = {*node_defs.VARIABLES, "MutableHashTableV2", "MutableDenseHashTableV2"}


class Program:
    """A MetaGraphDef, which the repairs edit in memory, and the places of the model's files.

    `tags` picks one of a SavedModel's graphs.
    """

    def __init__(self, found: FoundModel, tags: Any = None) -> None:
        self.found, self.name, self.format = found, found.name, found.format
        self.serialized: memoryview | None = None
        """A GraphDef's own bytes, which serve for the import. Whatever edits it drops them."""
        if found.format == "graph":
            meta_graph = protos.message("tensorflow.MetaGraphDef")()
            self.serialized = graph_defs.read(found, meta_graph.graph_def)
        elif found.format == "saved_model":
            meta_graph = _tagged_graph(found, tags)
        else:
            text = found.format == "checkpoint" and graph_defs.is_text(found.data)
            meta_graph = graph_defs.parse("MetaGraphDef", found.data, found.file_name, text=text)
        self.meta_graph, self.graph_def = meta_graph, meta_graph.graph_def
        self.tags: frozenset[str] = frozenset(meta_graph.meta_info_def.tags)
        self.ops: set[str] = {node.op for node in self.graph_def.node}
        """The ops that the file had, outside its functions."""
        self.checkpoint: bytes | None = None
        """The prefix of the files that hold the variables' values."""
        self.assets: Path | None = None
        self.on_cluster = False
        """Whether the session will be on a TensorFlow server, where jobs and tasks exist."""
        # A session would open without the checkpoint, and fail only when it runs.
        if not found.checkpoint and meta_graph.HasField("saver_def") and self.ops & _CHECKPOINTED:
            raise ModelError(
                f"{found.name} lacks its variables: there is no variables/variables.index in it; "
                "copy the whole SavedModel folder, not saved_model.pb alone"
            )

    @lazy
    def objects(self) -> ObjectGraph:
        """The objects of a TensorFlow 2 model."""
        return ObjectGraph(self.meta_graph)

    def nodes(self) -> dict[str, Any]:
        """The graph's present nodes, by name."""
        return {node.name: node for node in self.graph_def.node}

    def running(self, ops: Iterable[str]) -> list[Any]:
        """The nodes that run one of these ops. This costs nothing if the file had no such node."""
        wanted = self.ops.intersection(ops)
        return [node for node in self.graph_def.node if node.op in wanted] if wanted else []

    def collected(self, key: str) -> list[str]:
        """The names of the nodes in a TensorFlow 1 collection."""
        found = self.meta_graph.collection_def.get(key)
        return [*map(node_defs.node_of, found.node_list.value)] if found else []

    def collected_messages(self, key: str, kind: str) -> list[Any]:
        """The messages in a TensorFlow 1 collection, such as the VariableDefs in `variables`."""
        found = self.meta_graph.collection_def.get(key)
        items = [*found.bytes_list.value, *(x.value for x in found.any_list.value)] if found else []
        return [graph_defs.parse(kind, item, self.name) for item in items]

    def attach(self, owner: object) -> Callable[[], object]:
        """Give the library a path to the model's folder, where any later run may read the assets.

        A stand-in, like an unpacked archive, lasts until `owner` is collected or the result called.
        """
        folder, scratch = self.found.folder, self.found.scratch
        assert folder is not None
        # The library looks for the variables with their path as a glob pattern.
        if isinstance(folder, Path) and not {"[", "\\"} & set(folder.as_posix()):
            path = folder
        else:
            from tfpkg._util.scratch import Scratch

            path = (scratch := Scratch()).path
            if isinstance(folder, Path) and os.name == "posix" and not self.found.scratch:
                path.symlink_to(folder)
            else:
                path.mkdir()
                sources.copy_tree(folder, path)
        self.assets, prefix = path / "assets", self.found.checkpoint
        self.checkpoint = None if prefix is None else os.fsencode(path / prefix)
        return weakref.finalize(owner, [scratch].clear)


def _tagged_graph(found: FoundModel, tags: Any) -> Any:
    text = found.file_name.endswith(SAVED_MODEL_FILES[1])
    model = graph_defs.parse("SavedModel", found.data, found.file_name, text=text)
    # Where two graphs have the same tags, TensorFlow takes the first.
    graphs = {frozenset(graph.meta_info_def.tags): graph for graph in reversed(model.meta_graphs)}
    if not graphs:
        raise ModelError(
            f"{found.file_name} holds no graph: it is cut short or of another format; download or "
            "export it again"
        )
    if tags is not None:
        tags = [tags] if isinstance(tags, str) else calls.items(tags, "tags", "a list of str")
        wanted = frozenset(calls.c_string(tag, "a tag").decode() for tag in tags)
    elif len(graphs) == 1:
        (wanted,) = graphs
    else:
        wanted = next((usual for usual in _USUAL_TAGS if usual in graphs), _USUAL_TAGS[0])
    if wanted not in graphs:
        choices = " or ".join(sorted(f"tags={sorted(choice)}" for choice in graphs))
        raise ModelError(f"{found.name} has no graph tagged {sorted(wanted)}; pass {choices}")
    return graphs[wanted]
