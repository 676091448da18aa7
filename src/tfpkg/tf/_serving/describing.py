"""What a graph, a checkpoint or a SavedModel holds and needs, found without opening a session."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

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


class Contents(NamedTuple):
    """`ops` counts each op, also in functions. `missing` has advice for each that cannot run."""

    offers: Mapping[str, Offer]
    ops: Mapping[str, int]
    missing: Mapping[str, str]
    tags: frozenset[str]
    tensors: Mapping[str, list[tuple[str, TensorSpec]]]
    """If asked for, each offer's inner tensors after their ops, named as `outputs=` takes them."""


def describe(found: FoundModel, tags: Any = None, *, tensors: bool = False) -> Contents:
    """The offers that `load` would make, even if some ops cannot run."""
    program = Program(found, tags)
    ops = dict(registry.count_ops(program.graph_def).most_common())
    with Graph() as graph:
        preparation = Preparation(program, graph, Options())
        offers = preparation.offers
        inner = {key: [*_inner_tensors(program, offers[key])] for key in offers if tensors}
        with suppress(UnsupportedOpError):
            preparation.build()
        for spot, spec in chain(*inner.values()):
            if not spot.scope.call and spot.path in graph:
                spec.shape = graph.output(spec.name).shape
    advice = "load its library with tfpkg.load_op_library(path)"
    missing = dict.fromkeys(registry.lacking(ops), advice)
    if any(offer.refusal for offer in offers.values()):
        missing |= {op: dependencies.PYTHON_ADVICE for op in ops if op in dependencies.PYTHON_OPS}
    listed = {key: [(spot.node.op, spec) for spot, spec in inner[key]] for key in inner}
    return Contents(offers, ops, missing, program.tags, listed)


def _inner_tensors(program: Program, offer: Offer) -> Iterator[tuple[dataflow.Spot, TensorSpec]]:
    """Each tensor that an offer computes from its inputs."""
    route = dataflow.Route(program.graph_def, offer.fetches, {})
    spots, readers = cutting.named_spots(program, route), defaultdict(list)
    for spot in spots.values():
        for wire in spot.inputs:
            readers[wire.spot].append(spot)
    feeds = {route.top.source(name).spot for name in offer.feeds}
    computed = reachable(feeds, readers.__getitem__) - feeds if feeds else set(spots.values())
    for name, spot in spots.items():
        # Every function ends in copies of its results, which have names already.
        if spot in computed and not (spot.scope.call and spot.node.op == "Identity"):
            for index, (_, code) in enumerate(spot.outputs):
                if (dtype := datatypes.dtype_of(code)) is not None:
                    shape = node_defs.declared_shape(spot.node, index)
                    yield spot, TensorSpec(f"{name}:{index}", dtype, shape)
