"""Follow the row axis of some inputs through a graph, to prove that it works row by row.

An op of no known kind proves nothing, and neither does an op whose ranks, or whose axes, are known
only when it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tfpkg._runtime.rows import axes
from tfpkg._runtime.rows.axes import RowAxis
from tfpkg._runtime.rows.sizes import COUNTED, UNKNOWN, Open, Sizes
from tfpkg._runtime.rows.steps import ROLES, Step

# The operand that gives the result's shape, which may lay rows along an axis.
_SHAPED_BY = {"broadcast_to": 1, "deconvolution": 0, "fill": 0, "slice": 2, "tile": 1}
# These hold the number of rows as a constant, or may make one of it.
_HOLD_A_SIZE = {"", "hand_on", "range", "reshape", "shape", "strided_slice", "update", *_SHAPED_BY}
_SIDE_BY_SIDE = ("broadcast", "aligned", "concat", "pack")
_SHIFTS = {"same": 0, "cut": -1, "stack": 1}
_MOST_PASSES = 16


class Wiring(NamedTuple):
    """The ops that a signature's outputs need, in order. A tensor is any hashable value."""

    ops: Sequence[Step]
    inputs: Mapping[str, Any]
    outputs: Collection[Any]
    shape: Callable[[Any], Any]  # As in `TensorSpec`.
    integers: Callable[[Any], Any]  # The values of a small constant, as a flat list, or None.


class Proof:
    """What becomes of the rows of some inputs. With no wiring, nothing is known of them."""

    def __init__(self, wiring: Wiring | None, names: Iterable[str], stateful: bool = False) -> None:
        self.mixer = ""  # An op whose result for one row depends on other rows, or on their number.
        self.lost = wiring is None  # The rows went where they cannot be followed.
        self.crossed = False  # The rows of two tensors meet, but not one to one.
        self.unpaired = False  # The rows of two inputs meet, and it is not known how.
        self._placed = False  # A result may depend on the place of its row.
        self._sized = False  # The graph may take the declared number of rows for granted.
        # The tensors that depend on the rows. None stands for one that has no row axis.
        self._places: dict[Any, RowAxis | None] = {}
        self._sources: dict[Any, frozenset[str]] = {}  # For each of them, the inputs behind it.
        ops, outputs = (wiring.ops, wiring.outputs) if wiring else ((), ())
        if wiring:
            self._wiring, self._sizes = wiring, Sizes(wiring.shape, wiring.integers)
            self._sources = {wiring.inputs[name]: frozenset([name]) for name in names}
            self._places = dict.fromkeys(self._sources, RowAxis())
            self._follow_all()
        arrived = [self._places.get(tensor) == RowAxis() for tensor in outputs]
        self.arrives, self.batched = any(arrived), bool(arrived) and all(arrived)
        """Whether any output, and whether every output, has the rows on its axis 0."""
        self.lost |= any(place and not place.inner for place in map(self._places.get, outputs))
        # The op may be in a branch that is never taken, as one for training is.
        self.lost |= bool(self.mixer) and any(op.type in ("If", "Switch") for op in ops)
        self.is_table = not (self.lost or self.arrives or self._places.keys().isdisjoint(outputs))
        """The outputs depend on these inputs, but have no row for each of their rows."""
        self.unmixed = self.batched and not (self.mixer or self.lost)
        """Within one run, no row has a bearing on another."""
        self.lost |= stateful  # Rows cannot be followed through state.
        self.apart = self.unmixed and not (stateful or self._placed)
        """At any declared size, each row of an output is one function of that row alone."""
        self.resizable = self.apart and not self._sized

    def _follow_all(self) -> None:
        """A loop's results come back to it, so its graph is followed until nothing changes."""
        ops = self._wiring.ops
        self._unmade = {tensor for op in ops for tensor in op.outputs}
        for _ in range(_MOST_PASSES):
            before = dict(self._places), dict(self._sources), dict(self._sizes.found)
            for op in ops:
                self._follow(op)
                self._unmade.difference_update(op.outputs)
            settled = before == (self._places, self._sources, self._sizes.found)
            if settled or all(op.kind != "hand_on" for op in ops):
                return
        self.lost = True

    def _follow(self, op: Step) -> None:
        self._sized |= op.kind in _HOLD_A_SIZE
        roles = dict(enumerate(ROLES.get(op.type, "").split()))
        made = {i: t for i, t in enumerate(op.inputs) if t not in self._unmade}
        read = {i: t for i, t in made.items() if roles.get(i) != "hint"}
        given = {i: self._places[t] for i, t in read.items() if t in self._places}
        counted = {i for i in read.keys() - given.keys() if self._sizes.is_counted(read[i])}
        shifts = {i: _SHIFTS[roles[i]] for i in read if roles.get(i) in _SHIFTS}
        self.lost |= bool(roles) and not shifts.keys() >= {*given, *counted}  # They made a choice.
        if op.kind == "shape" and (place := given.get(0)):
            self._sizes.measure(op, place.axis, Open.ROWS if place[1:] == (1, 1) else Open.MULTIPLE)
        elif given or _SHAPED_BY.get(op.kind) in counted:
            self._place(op, given, counted, shifts)
        else:
            self._count(op, [read[i] for i in (shifts if roles else read)])

    def _count(self, op: Step, operands: list[Any]) -> None:
        """An op that reads no row. If it takes a shape apart in an unknown way, all is in doubt."""
        sizes = self._sizes
        sizes.compute(op, operands)
        if op.kind not in ("broadcast", "range") and sizes.found.get(op.outputs[0], ()) is None:
            self.lost |= any(sizes.found.get(t) and sizes.is_counted(t) for t in operands)

    def _place(
        self, op: Step, given: dict[int, RowAxis | None], counted: set[int], shifts: dict[int, int]
    ) -> None:
        rows, place = {i: place for i, place in given.items() if place}, None
        followed = len(rows) == len(given)
        try:
            if op.kind == "hand_on":
                place = self._hand_on(rows, counted, shifts) if followed else None
            elif rows or counted or not op.kind:
                place = self._through(op, rows, counted)
        except UNKNOWN:
            self.lost, followed = True, False
        sources = [self._sources[op.inputs[i]] for i in given]
        if (behind := frozenset[str]().union(*sources)) not in sources and given and not followed:
            self.unpaired |= not _joins_first_axes(self._wiring, op, given)
        self._places |= dict.fromkeys(op.outputs, place)
        self._sources |= dict.fromkeys(op.outputs, behind)

    def _hand_on(
        self, rows: dict[int, RowAxis], counted: set[int], shifts: dict[int, int]
    ) -> RowAxis:
        (end,) = {place._replace(axis=place.axis + shifts[i]) for i, place in rows.items()}
        if counted or end.axis < 0:
            raise LookupError("the rows have become a list's items, or share one with their number")
        self._placed |= shifts.keys() != rows.keys()
        return end

    def _through(self, op: Step, rows: dict[int, RowAxis], counted: set[int]) -> RowAxis | None:
        shapes = [self._wiring.shape(tensor) for tensor in op.inputs]
        result, shaper = self._wiring.shape(op.outputs[0]), _SHAPED_BY.get(op.kind)
        constants: list[Any] = []

        def constant(i: int) -> Any:
            values: Any = None if op.inputs[i] in self._places else self._sizes.of(op.inputs[i])
            constants.extend(values)
            return values

        if shaper in counted:
            if [size for size in constant(shaper) if size in COUNTED] != [Open.ROWS]:
                raise LookupError(op.name)
            rows[shaper] = RowAxis(constants.index(Open.ROWS))
        if op.kind == "broadcast" and counted:
            self.mixer = self.mixer or op.name
        elif counted - {1 if op.kind == "reshape" else shaper}:
            raise LookupError(op.name)
        if op.kind == "broadcast" and not result:  # A list, or a tensor of unknown rank.
            (operand,) = (i for i, shape in enumerate(shapes) if i in rows or shape != ())
            return rows[operand]
        if op.kind in ("reshape", "dense", "blocks") and 0 in rows:
            if not (moved := axes.merged(op, rows[0], shapes, result, constant)):
                self.mixer, self.lost = self.mixer or op.name, True  # A reshape may undo it.
                return None
            rows[0] = moved
        targets, across = axes.targets(op, shapes, len(result), constant)
        # A size that comes from mixed rows is most often a bound, which changes no result.
        mixed = {i for i, tensor in enumerate(op.inputs) if self._places.get(tensor, ()) is None}
        self.lost |= not mixed <= targets.keys()
        end = self._meet(rows, targets, len(result))
        mixes = end is None or end.axis in {axis % len(result) for axis in across}
        for i in targets.keys() - {*rows, shaper} if end else ():
            if end and end.axis in targets[i]:
                varies = shapes[i][targets[i].index(end.axis)] != 1
                mixes |= varies and shaper in counted
                self._placed |= varies
                self._sized |= op.kind != "broadcast"
        if mixes:
            self.mixer = self.mixer or op.name
            self.lost |= Open.FREE in constants  # A run may give them values that mix nothing.
        return end

    def _meet(self, rows: dict[int, RowAxis], targets: Any, rank: int) -> RowAxis | None:
        """Where an op's result has the rows, if all of its operands take theirs to one place."""
        ends = set[RowAxis | None]()
        for i, place in rows.items():
            axis = targets[i][place.axis] if i in targets else None
            ends.add(None if axis is None else place._replace(axis=range(rank).index(axis)))
        if len(ends) > 1 and any(end and not end.inner for end in ends):
            raise LookupError("only a run tells whether they are in one place")
        self.crossed |= len(ends) > 1
        return ends.pop() if len(ends) == 1 else None


def _joins_first_axes(wiring: Wiring, op: Step, operands: Iterable[int]) -> bool:
    """Whether an op lays axis 0 of these operands side by side, wherever they came from."""
    with suppress(*UNKNOWN):
        if op.kind in _SIDE_BY_SIDE:
            shapes = [wiring.shape(op.inputs[i]) for i in operands]
            (rank,) = set(map(len, shapes))
            end_to_end = op.kind == "concat" and not op.option("axis") % rank
            return not end_to_end and all(shape[0] != 1 for shape in shapes)
    return False
