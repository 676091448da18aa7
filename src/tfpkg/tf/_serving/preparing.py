"""The one road from a parsed model to a graph, and to the offers that `tfpkg.load` runs."""

from __future__ import annotations

from tfpkg._opening.options import Options
from tfpkg._tensor_spec import TensorSpec, tensor_name
from tfpkg.errors import ModelError, NotFoundError, OutOfRangeError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._graph import Graph
from tfpkg.tf._loading import saved_objects
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import graph_defs, node_defs
from tfpkg.tf._repairs import leftovers, saved_state
from tfpkg.tf._serving import cutting, offering, prune, unfit_ops
from tfpkg.tf._serving.offering import Offer
from tfpkg.tf._serving.starting import Startup

_BARE_GRAPH = "serving_default"
_USUAL_NAMES = (_BARE_GRAPH, saved_objects.CALL, "default")  # The last is TensorFlow Hub's.


class Preparation:
    """A program, repaired and cut down to what its offers need.

    With no `options`, nothing is cut and the signatures are the only offers. `default` names the
    offer that `model(...)` calls.
    """

    def __init__(self, program: Program, graph: Graph, options: Options | None = None) -> None:
        self.program, self._graph, self._whole = program, graph, options is None
        self.default: str | None = None
        self._is_cut = False
        if program.found.folder is not None:
            graph._after_close.append(program.attach(owner=graph._handle))
        with graph_defs.expecting_damage(program.name):
            saved_state.repair(program)
            self.offers = offering.of_signatures(program)
            if options:
                self._add_functions(options.signature)
                usual = self.offers if len(self.offers) == 1 else _USUAL_NAMES
                offered = (name for name in usual if name in self.offers)
                self.default = options.signature or next(offered, None)
                self._cut(options)

    @property
    def all_offers(self) -> list[Offer]:
        """The offers, with those for the traces of each function."""
        return [each for offer in self.offers.values() for each in (offer, *offer.traces.values())]

    def default_offer(self) -> Offer:
        """The offer that `model(...)` calls."""
        if self.default not in self.offers:
            lacks = f"no signature {self.default!r}" if self.default else "no default signature"
            raise NotFoundError(
                f"{self.program.name} has {lacks}; pass signature= one of {list(self.offers)}"
            )
        return self.offers[self.default]

    def build(self) -> Startup:
        """Import what the offers need into the graph, and return how its sessions start."""
        program, graph, offers = self.program, self._graph, self.all_offers
        with graph_defs.expecting_damage(program.name):
            fetches = [offer.fetches for offer in offers]
            startup = Startup(program, fetches, only_needed=not self._whole)
            if not self._whole:
                prune.repair(program, offers, startup.nodes)
            leftovers.repair(program)
            unfit_ops.repair(program)
        graph._import(program.graph_def, program.name, program.serialized)
        with_default = {tensor_name(n.name) for n in program.running([node_defs.WITH_DEFAULT])}
        for offer in offers:
            for key, spec in offer.inputs.items():
                spec.optional = key in offer.defaults or spec.name in with_default
            for spec in () if offer.refusal else (*offer.inputs.values(), *offer.outputs.values()):
                self._complete(spec)
        return startup

    def require_runnable(self) -> None:
        """Raise if the default offer cannot run, or, where there is no default, if no offer can."""
        essential = [self.offers[self.default]] if self.default in self.offers else self.all_offers
        refusals = [offer.refusal for offer in essential if offer.refusal]
        if refusals and len(refusals) == len(essential):
            raise refusals[0]
        if self.program.format == "checkpoint" and not any(each.outputs for each in essential):
            raise ModelError(
                f"the graph of {self.program.name} computes nothing from a placeholder; name the "
                "tensors to feed and fetch with inputs= and outputs="
            )

    def _complete(self, spec: TensorSpec) -> None:
        """The graph has the last word on a type, and gives a shape that no signature declares."""
        try:
            tensor = self._graph.output(spec.name)
        except (NotFoundError, OutOfRangeError):
            if self._is_cut:
                raise
            return  # A broken signature spoils no other.
        spec.dtype = tensor.dtype
        if self._is_cut and (spec.shape is None or self.program.format != "saved_model"):
            spec.shape = tensor.shape

    def _add_functions(self, asked: str | None) -> None:
        """A model with signatures offers a function only when `signature=` names the function."""
        objects = self.program.objects
        functions = {} if self.offers else objects.public_functions()
        if asked is not None and asked not in self.offers and (found := objects.function_at(asked)):
            functions[asked] = found
        for number, (name, function) in enumerate(functions.items()):
            scope = f"{dataflow.FUNCTION_SCOPE}_{number}"
            self.offers[name] = offering.of_function(self.program, function, scope)

    def _cut(self, options: Options) -> None:
        """Leave one offer, if the caller names tensors or the model is a bare graph."""
        program, inputs, outputs = self.program, options.inputs, options.outputs
        if inputs is None and outputs is None and (self.offers or program.objects.nodes):
            return
        # Only a signature says in which call of a function an inner tensor is meant.
        named = map(node_defs.node_of, outputs or ())
        is_inner = program.objects.nodes and not program.nodes().keys() >= set(named)
        has_base = is_inner or (self.offers and self.default)
        offer = self.default_offer() if has_base else Offer({}, {})
        cutting.cut(program, offer, inputs, outputs)
        self.default = self.default if self.default in self.offers else _BARE_GRAPH
        is_empty = program.format == "saved_model" and not offer.outputs and outputs is None
        self.offers, self._is_cut = {} if is_empty else {self.default: offer}, True
