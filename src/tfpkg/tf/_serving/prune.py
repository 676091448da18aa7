"""Drop the nodes and functions that no call needs, and refuse the calls that cannot run.

A session places every op of its graph, so a single Python op in a training branch would stop all
calls. A smaller graph also starts sooner.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from tfpkg._tensor_spec import tensor_name
from tfpkg.errors import UnsupportedOpError
from tfpkg.tf._analysis.dependencies import FunctionLibrary, keep_only
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import node_defs
from tfpkg.tf._serving.offering import Offer


def repair(program: Program, offers: Collection[Offer], startup: Iterable[str]) -> None:
    """Keep what the offers and the `startup` nodes need. An offer that cannot run is told why."""
    graph_def, nodes, kept = program.graph_def, program.nodes(), set[str]()
    library = FunctionLibrary(graph_def)

    def keep(edges: Iterable[str], fed: Iterable[str] = ()) -> UnsupportedOpError | None:
        """Keep the nodes that compute `edges`, or else return why those nodes cannot run."""
        new = node_defs.upstream(nodes, edges, set(fed)) - kept
        refusal = library.refusal(program.name, [nodes[name] for name in new])
        kept.update(() if refusal else new)
        return refusal

    if refusal := keep(startup):
        raise refusal
    for offer in offers:
        offer.refusal = offer.refusal or keep(offer.ends, offer.feeds)
        for spec in () if offer.refusal else offer.inputs.values():
            if keep([spec.name]):
                spec.name = _placeholder_for(spec.name, program, nodes)
                keep([spec.name])
    if keep_only(graph_def, [nodes[name] for name in kept], library):
        program.serialized = None


def _placeholder_for(tensor: str, program: Program, nodes: dict[str, Any]) -> str:
    """Put a placeholder in the place of a fed tensor whose own sources cannot run."""
    graph_def, (source, index) = program.graph_def, node_defs.port_of(tensor)
    if (name := f"fed/{source}_{index}") not in nodes:
        _, code = node_defs.outputs(nodes[source], node_defs.functions_of(graph_def))[index]
        shape = node_defs.declared_shape(nodes[source], index)
        for reader in graph_def.node:
            reader.input[:] = [name if tensor_name(e) == tensor else e for e in reader.input]
        nodes[name] = node_defs.add(graph_def, "Placeholder", name, dtype=code, shape=shape)
        program.serialized = None
    return tensor_name(name)
