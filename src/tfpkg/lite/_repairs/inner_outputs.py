"""Make inner tensors outputs, which keeps Lite from fusing them away or reusing their memory."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence

from tfpkg.errors import InvalidArgumentError, NotFoundError
from tfpkg.lite._format import subgraphs
from tfpkg.lite._format.editing import Draft
from tfpkg.lite._format.schema import Entry, Schema
from tfpkg.lite._format.subgraphs import Op, Subgraph, inner_tensors


def preserve_all(schema: Schema, original: Schema) -> memoryview:
    """The bytes of a model in which every tensor that a signature computes outlasts the run."""
    draft = Draft(schema)
    for entry in schema.all_entries:
        graph = draft.graphs[entry.subgraph]
        inner = (found.tensor for found in inner_tensors(original, entry).values())
        graph.outputs = list(dict.fromkeys([*graph.outputs, *inner]))
    return draft.write()


def select(schema: Schema, entries: Mapping[str, Entry], names: Sequence[str]) -> memoryview:
    """The bytes of a model that gives the named tensors, and computes only what they need.

    It keeps, as its signatures, the entries that have all the names.
    """
    if not names:
        raise InvalidArgumentError("outputs= names no tensor")
    choices = {key: _choices(schema, entry) for key, entry in entries.items()}
    chosen = [
        entries[key]._replace(key=key, outputs={name: known[name] for name in names})
        for key, known in choices.items()
        if known.keys() >= set(names)
    ]
    if not chosen:
        raise _not_found(names, choices)
    draft = Draft(schema)
    for number in {entry.subgraph for entry in chosen}:
        wanted = {i for entry in chosen if entry.subgraph == number for i in entry.outputs.values()}
        _cut(draft.graphs[number], sorted(wanted))
    draft.signatures = chosen
    return draft.write()


def _choices(schema: Schema, entry: Entry) -> dict[str, int]:
    inner = {name: found.tensor for name, found in inner_tensors(schema, entry).items()}
    return {**inner, **entry.outputs}


def _cut(graph: Subgraph, outputs: list[int]) -> None:
    resources = graph.of_type(subgraphs.RESOURCE)

    def has_effect(op: Op) -> bool:
        return not op.outputs or bool(op.callees) or not resources.isdisjoint(op.inputs)

    needed = graph.upstream(
        [*outputs, *(i for op in graph.ops if has_effect(op) for i in op.inputs)]
    )
    graph.ops = [op for op in graph.ops if has_effect(op) or not needed.isdisjoint(op.outputs)]
    graph.outputs = outputs


def _not_found(names: Sequence[str], choices: Mapping[str, Mapping[str, int]]) -> NotFoundError:
    known = [name for names_of_one in choices.values() for name in names_of_one]
    for name in names:
        if name not in known:
            # The converter joins the names of the layers that it fuses, so a part is a good hint.
            close = [other for other in known if name in other] or difflib.get_close_matches(
                name, known
            )
            hint = f" (the closest are {close[-3:]})" if close else ""
            return NotFoundError(
                f"the model computes no tensor {name!r}{hint}; `tfpkg inspect --tensors` lists them"
            )
    return NotFoundError(f"no one signature computes all of {list(names)}")
