"""TensorFlow 1's ways to bring a graph with variables into a session."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfpkg._opening import checkpoints, finding
from tfpkg._tensors import graphs
from tfpkg._tensors.execution import add
from tfpkg._tensors.missing import Partial
from tfpkg.compat._tf import messages
from tfpkg.compat._tf.gfile import GFile
from tfpkg.compat._tf.importing import import_graph_def
from tfpkg.compat._tf.saved_models import model_folder
from tfpkg.compat._tf.sessions import Session
from tfpkg.errors import FailedPreconditionError, InvalidArgumentError
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import graph_defs
from tfpkg.tf._serving.preparing import Preparation


class Saver(Partial):
    """Restores the variables of a MetaGraphDef."""

    def __init__(self, saver_def: Any, scope: str) -> None:
        self._restore = scope + saver_def.restore_op_name
        self._path = scope + saver_def.filename_tensor_name

    def restore(self, sess: Session, save_path: Any) -> None:
        """Read the checkpoint whose files start with `save_path`."""
        if save_path is None:
            raise InvalidArgumentError("there is no checkpoint to restore: save_path is None")
        sess.run(self._restore, {self._path: os.fsencode(save_path)})


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None
) -> Saver | None:
    """Add a MetaGraphDef to the default graph, and return what restores its variables, if any."""
    if graphs.executing_eagerly():
        raise FailedPreconditionError(
            "import_meta_graph needs a graph; call it within `with graph.as_default()`, or call "
            "tf.compat.v1.disable_eager_execution() first"
        )
    meta_graph = messages.MetaGraphDef()
    if isinstance(meta_graph_or_file, messages.MetaGraphDef):
        meta_graph.CopyFrom(meta_graph_or_file)
    else:
        with GFile(meta_graph_or_file, "rb") as file:
            meta_graph = graph_defs.parse("MetaGraphDef", file.read(), str(meta_graph_or_file))
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.ClearField("device")
    scope = f"{import_scope}/" if import_scope else ""
    _add_collections(graphs.get_default_graph(), meta_graph, scope)
    import_graph_def(meta_graph.graph_def, name=import_scope or "")
    return Saver(meta_graph.saver_def, scope) if meta_graph.HasField("saver_def") else None


def _add_collections(graph: graphs.Graph, meta_graph: Any, scope: str = "") -> None:
    """Take on a MetaGraphDef's collections, whose nodes must then keep their names."""
    nodes = meta_graph.graph_def.node
    if clash := next((node.name for node in nodes if scope + node.name in graph._native), None):
        raise InvalidArgumentError(
            f"the graph already has {scope + clash!r}; load into a new Graph"
        )
    for key, collection in meta_graph.collection_def.items():
        names = [scope + name for name in collection.node_list.value]
        graph._collections.setdefault(key, []).extend(names or [(scope, collection)])


def latest_checkpoint(checkpoint_dir: Any) -> str | None:
    """The checkpoint that a folder's `checkpoint` file names, if it is there."""
    if not (name := checkpoints.latest(Path(checkpoint_dir))):
        return None
    prefix = os.path.join(checkpoint_dir, name)  # noqa: PTH118 (Path would drop a "./".)
    return prefix if Path(f"{prefix}.index").exists() or Path(prefix).exists() else None


def load(sess: Session, tags: Iterable[str], export_dir: Any) -> Any:
    """Bring a SavedModel into a session, and return its MetaGraphDef."""
    program = Program(finding.find(model_folder(export_dir)), tags)
    sess.graph._require_growable()
    _add_collections(sess.graph, program.meta_graph)
    Preparation(program, sess.graph._native).build().run(sess._native)
    return program.meta_graph


def global_variables_initializer() -> Any:
    """An operation that gives each variable its first value. A frozen graph has none."""
    return _group(_initializers("variables"))


def local_variables_initializer() -> Any:
    """The same for the variables that a checkpoint leaves out."""
    return _group(_initializers("local_variables"))


def tables_initializer() -> Any:
    """An operation that fills each table."""
    return _group(graphs.get_collection("table_initializer"))


def _initializers(key: str) -> list[Any]:
    graph = graphs.get_default_graph()
    return [
        graph.as_graph_element(scope + messages.VariableDef.FromString(data).initializer_name)
        for scope, collection in graph._collections.get(key, ())
        for data in collection.bytes_list.value
    ]


def _group(elements: list[Any]) -> Any:
    graph = graphs.get_default_graph()
    with graph._ops.control_dependencies([element._native for element in elements]):
        return add(graph, "no_op", name="init")
