"""What a graph, a checkpoint or a SavedModel holds and needs, found without opening a session."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._tensor_spec import TensorSpec
from tfpkg._util.walks import reachable
from tfpkg.errors import UnsupportedOpError
from tfpkg.tf._analysis import dataflow, dependencies
from tfpkg.tf._capi import datatypes, registry
from tfpkg.tf._graph import Graph
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import node_defs
from tfpkg.tf._serving import cutting
from tfpkg.tf._serving.offering import Offer
from tfpkg.tf._serving.preparing import Preparation

_Tags = str | Iterable[str] | None


class Contents(NamedTuple):
    """`ops` counts each op, also in functions. `missing` has advice for each that cannot run."""

    offers: Mapping[str, Offer]
    ops: Mapping[str, int]
    missing: Mapping[str, str]
    tags: frozenset[str]


def describe(found: FoundModel, tags: _Tags = None) -> Contents:
    """The offers that `load` would make, even if some ops cannot run."""
    program = Program(found, tags)
    ops = dict(registry.count_ops(program.graph_def).most_common())
    with Graph() as graph:
        preparation = Preparation(program, graph, Options())
        with suppress(UnsupportedOpError):
            preparation.build()
    advice = "load its library with tfpkg.load_op_library(path)"
    missing = dict.fromkeys(registry.lacking(ops), advice)
    if any(offer.refusal for offer in preparation.offers.values()):
        missing |= {op: dependencies.PYTHON_ADVICE for op in ops if op in dependencies.PYTHON_OPS}
    return Contents(preparation.offers, ops, missing, program.tags)


def inner_tensors(
    found: FoundModel, tags: _Tags = None, signature: str | None = None
) -> list[tuple[str, TensorSpec]]:
    """Each tensor that a signature computes from its inputs, after the op that computes it.

    The names are those that `load(outputs=...)` takes.
    """
    program, graph = Program(found, tags), Graph()
    preparation = Preparation(program, graph, Options(signature=signature))
    offer = preparation.default_offer()
    route = dataflow.Route(program.graph_def, offer.fetches, {})
    spots, readers = cutting.named_spots(program, route), defaultdict(list)
    for spot in spots.values():
        for wire in spot.inputs:
            readers[wire.spot].append(spot)
    feeds = {route.top.source(name).spot for name in offer.feeds}
    computed = reachable(feeds, readers.__getitem__) - feeds if feeds else set(spots.values())
    # Every function ends in copies of its results, which have names already.
    computed -= {spot for spot in computed if spot.scope.call and spot.node.op == "Identity"}
    listed = [
        (spot, _spec(name, spot, index))
        for name, spot in spots.items()
        if spot in computed
        for index, (_, code) in enumerate(spot.outputs)
        if datatypes.has_array(code)
    ]
    with graph, suppress(UnsupportedOpError):
        preparation.build()
        for spot, spec in listed:
            if not spot.scope.call and spot.path in graph:
                spec.shape = graph.output(spec.name).shape
    return [(spot.node.op, spec) for spot, spec in listed]


def _spec(name: str, spot: dataflow.Spot, index: int) -> TensorSpec:
    dtype = datatypes.dtype_of(spot.outputs[index][1])
    return TensorSpec(f"{name}:{index}", dtype, node_defs.declared_shape(spot.node, index))
