"""A model's session, its runs, and what they do to its state."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfpkg._native import protos
from tfpkg._native.arrays import Array
from tfpkg._native.lifecycle import Turn
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._runtime.base import DEFAULT_SIGNATURE, Backend
from tfpkg._util.lazy import lazy
from tfpkg.errors import StatusError
from tfpkg.tf import Graph, Session
from tfpkg.tf._analysis.side_effects import Effects
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._running.threads import claim_threads
from tfpkg.tf._serving.offering import Offer
from tfpkg.tf._serving.preparing import Preparation
from tfpkg.tf._serving.variables import Variables


class SessionRuns(Backend):
    """One session. Calls from several threads overlap, unless they write its variables."""

    def __init__(self, found: FoundModel, options: Options) -> None:
        super().__init__(found, options)
        claim_threads()
        self.graph = Graph()
        try:
            preparation = Preparation(Program(found, options.tags), self.graph, options)
            self._startup = preparation.build()
            preparation.require_runnable()
            self.session = self._new_session()
            """The present session, which `reset` may replace. Whoever uses it holds a lease."""
        except BaseException:
            self._free()
            raise
        self.offers = preparation.offers
        self.default_signature = preparation.default or DEFAULT_SIGNATURE
        self._turn, self._variables = Turn(self.life), Variables(self.graph)
        self._effects: dict[Offer, Effects] = {}
        self._callables: dict[Offer, Callable[..., list[Array]]] = {}
        # For each set of variables that runs have written, the values from before the first run.
        self._undo: dict[frozenset[str], dict[str, list[Array]]] = {}
        self._spoiled = False  # A run may have changed state that only a new session forgets.

    @lazy
    def stateful(self) -> bool:
        """Whether any signature writes a variable, a table or a queue, or draws seeded numbers."""
        offers = (each for o in self.offers.values() for each in o.traces.values() or [o])
        return any(self.effects(offer) != Effects() for offer in offers)

    def effects(self, offer: Offer) -> Effects:
        """What a run of an offer changes."""
        if offer not in self._effects:
            with self.life:
                self._effects[offer] = self.graph._effects(offer.ends, offer.feeds)
        return self._effects[offer]

    def run(self, offer: Offer, arrays: Sequence[Array]) -> list[Array]:
        """Run under the model's policy for state. The caller holds a lease."""
        effects, afresh = self.effects(offer), self.state == "reset" and self.stateful
        # A turn would starve the run that is waited for.
        if afresh or (effects.variables and not effects.waits):
            with self._turn:
                if afresh:
                    self._reset()
                return self._run_or_undo(offer, arrays, effects)
        return self._run(offer, arrays, lasting=effects.other)

    def _run_or_undo(self, offer: Offer, arrays: Sequence[Array], effects: Effects) -> list[Array]:
        """A run that fails or is cancelled leaves the variables and tables as they were."""
        try:
            before, lasting = self._variables.read(self.session, effects.variables), effects.other
        except StatusError:  # One has no value, or none that an array can hold.
            before, lasting = {}, True
        self._undo.setdefault(effects.variables, before)
        try:
            return self._run(offer, arrays, lasting)
        except BaseException:
            self._variables.write(self.session, before)
            raise

    def _run(self, offer: Offer, arrays: Sequence[Array], lasting: bool) -> list[Array]:
        """With `lasting`, the run changes state that cannot be put back."""
        self.life.require_not_cancelled()
        if lasting:
            self._spoiled = True
        if offer not in self._callables:
            self._callables[offer] = self._callable(offer)
        results = self._callables[offer](*arrays)
        if not lasting:  # The C API cannot stop a run, so its result is dropped.
            self.life.require_not_cancelled()
        return results

    def _callable(self, offer: Offer) -> Callable[..., list[Array]]:
        return self.session.make_callable(offer.fetches, offer.feeds, targets=offer.targets)

    def _new_session(self) -> Session:
        threads = self.options.threads
        inline = -1 if threads == 1 else None
        base = None
        if self.found.format == "keras":  # Other passes only copy the weights of our own traces.
            passes = {"optimizers": ["constfold", "remap"], "meta_optimizer_iterations": 1}
            graph_options = {"rewrite_options": passes, "optimizer_options": {"opt_level": -1}}
            base = protos.message("tensorflow.ConfigProto")(graph_options=graph_options)
        return self._startup.open(
            self.graph, intra_op_threads=threads, inter_op_threads=inline, config=base
        )

    def _reset(self) -> None:
        claim_threads()
        if not self._spoiled:
            # The oldest values go last, since several nodes may stand for one variable.
            for values in filter(None, reversed(self._undo.values())):
                self._variables.write(self.session, values)
            self._undo = {}
            return
        self.found.require_unchanged("a reset")
        old, new = self.session, self._new_session()
        self._callables, self._undo, self.session, self._spoiled = {}, {}, new, False
        old.close()

    def _free(self) -> None:
        self.graph.close()
        super()._free()
