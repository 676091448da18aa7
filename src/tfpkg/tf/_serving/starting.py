"""What a new session must run before it can answer: the restore, and the initialisers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from tfpkg.errors import ModelError, StatusError
from tfpkg.tf._graph import Graph
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import node_defs
from tfpkg.tf._session import Session

_MAIN_SIGNATURE = "__saved_model_init_op"
_MAIN_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_FIXED_TABLES = ("HashTable", "HashTableV2")
_TABLE_OP = re.compile(r"(Mutable\w*)?HashTable\w*")
_FILLERS = ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport")
_FILLING_OPS = (*_FILLERS, *(f"{op}V2" for op in _FILLERS), "InitializeTableFromDataset")


class Startup:
    """The runs that bring a session to the model's saved state, by every convention in use.

    `fetches` holds the tensors that each signature fetches. With `only_needed`, an initialiser is
    left out if no signature uses what it fills.
    """

    def __init__(
        self, program: Program, fetches: Iterable[Iterable[str]], only_needed: bool
    ) -> None:
        self._name, saver = program.name, program.meta_graph.saver_def
        self._feeds, self._restore = {}, []
        if program.checkpoint is not None:
            self._feeds = {saver.filename_tensor_name: program.checkpoint}
            self._restore = [node_defs.node_of(saver.restore_op_name)]
        self._main = _main_ops(program)
        self._extras: dict[str, bool] = {}  # Whether every signature needs the initialiser.
        if candidates := _other_initialisers(program):
            nodes = program.nodes()
            needs = [node_defs.upstream(nodes, tensors) for tensors in fetches]
            restored = node_defs.upstream(nodes, self._restore)
            done = node_defs.upstream(nodes, self._main).union(*needs)
            for name, variable in candidates.items():
                if name in done or name not in nodes or variable in restored:
                    continue
                filled = {variable} if variable else _tables_of(nodes, name)
                uses = [not filled.isdisjoint(needed) for needed in needs]
                if any(uses) or not only_needed:
                    self._extras[name] = bool(uses) and all(uses)

    @property
    def nodes(self) -> list[str]:
        """Every node that `open` feeds or runs."""
        return [*map(node_defs.node_of, self._feeds), *self._restore, *self._main, *self._extras]

    def open(self, graph: Graph, **options: Any) -> Session:
        """A new session, with its variables restored and its tables filled."""
        session = Session(graph, **options)
        try:
            self.run(session)
        except BaseException:
            session.close()
            raise
        return session

    def run(self, session: Session) -> None:
        """Restore the variables of a session, and fill its tables."""
        try:
            if self._restore:
                session.run([], self._feeds, targets=self._restore)
            if self._main:
                session.run([], targets=self._main)
        except StatusError as error:
            raise _explain(self._name, error) from error
        for name, essential in self._extras.items():
            try:
                session.run([], targets=name)
            except StatusError as error:
                if essential:
                    raise _explain(self._name, error) from error
                warnings.warn(
                    f"{self._name} cannot run its initialiser {name!r}, so the signatures that "
                    f"need that initialiser will fail: {error}",
                    stacklevel=2,
                )


def _explain(name: str, error: StatusError) -> ModelError:
    """The error for a model whose session cannot start."""
    cause = " ".join(str(error).split())
    if "Cannot assign a device" in cause:
        advice = "pass soft_placement=True to run its ops on the devices that are here"
    elif "No OpKernel" in cause:
        advice = "one of its ops does not run on this machine; export it for a CPU"
    elif "not found in checkpoint" in cause:
        advice = "its graph and its variables' files are from different models; get both again"
    elif re.search(r"Restore(V2|Slice)?\b|tfpkg_saver", cause):
        advice = (
            "the files in its variables folder or checkpoint are missing, cut short or damaged, so "
            "copy or download them again (from Git, with `git lfs pull`)"
        )
    else:
        advice = "check that the model is whole, assets included, or export it again"
    return ModelError(f"cannot load {name}: {advice}. TensorFlow reports: {cause}")


def _main_ops(program: Program) -> list[str]:
    signatures = program.meta_graph.signature_def
    if _MAIN_SIGNATURE in signatures:
        outputs = signatures[_MAIN_SIGNATURE].outputs.values()
        return [node_defs.node_of(info.name) for info in outputs]
    return next(filter(None, map(program.collected, _MAIN_COLLECTIONS)), [])


def _other_initialisers(program: Program) -> dict[str, str | None]:
    """The initialisers of unsaved variables, each with its variable, and then those of tables."""
    found: dict[str, str | None] = {
        node_defs.node_of(variable.initializer_name): node_defs.node_of(variable.variable_name)
        for variable in program.collected_messages("local_variables", "VariableDef")
    }
    found |= dict.fromkeys(program.collected("table_initializer"))
    # A frozen graph has no collections, and may have lost `init_all_tables` too.
    if tables := {node.name for node in program.running(_FIXED_TABLES)}:
        fillers = program.running(_FILLING_OPS)
        found |= {node.name: None for node in fillers if node_defs.node_of(node.input[0]) in tables}
    for node in program.running(["NoOp"]):
        if re.search(r"(^|/)init_all_tables(_\d+)?$", node.name):
            found |= dict.fromkeys(map(node_defs.node_of, node.input))
    return found


def _tables_of(nodes: Mapping[str, Any], initialiser: str) -> set[str]:
    sources = node_defs.upstream(nodes, [initialiser])
    return {name for name in sources if _TABLE_OP.fullmatch(nodes[name].op)} or sources
