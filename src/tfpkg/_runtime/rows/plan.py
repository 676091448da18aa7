"""The row plan: whether a call runs once, is cut into rows, or is refused.

A model whose batch is fixed may have that size built in, and would mix other numbers of rows with
no error. So each row gets what it gets at the declared size, or nothing is run. Rows share a
batch only if they are proved not to mix, or if the caller of `predict` asks for a batch size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tfpkg._native.arrays import describe
from tfpkg._runtime.rows.proof import Proof
from tfpkg._tensor_spec import TensorSpec, fits, with_any_rows
from tfpkg.errors import InvalidArgumentError

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
_LARGEST_BATCH = 1024
_LEAST_BATCH_BYTES = 256 << 10  # The most input that `least_batch` may ask for.


class Facts(Protocol):
    """What the plan asks about a signature; see `Endpoint`."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    batch_bytes: int
    least_batch: int
    compiles_shapes: bool
    shapes_are_hints: bool

    @property
    def state(self) -> str | None: ...
    @property
    def every_input_has_rows(self) -> bool: ...
    def follow(self, *names: str) -> Proof: ...


class Plan(NamedTuple):
    """How to run. With no `rows`, the model runs once, resized if need be."""

    shapes: Shapes  # To give the inputs first.
    rows: Sequence[str] = ()  # The inputs that are cut. The others go whole with every batch.
    stacked: Sequence[str] = ()  # Those of them whose every row is a whole input.
    batch: int = 1
    pads: bool = False  # Whether a short last batch is filled up.


def plan(model: Facts, given: Shapes, *, bulk: bool = False, asked: int | None = None) -> Plan:
    """The plan for a call, or with `bulk` for `predict`, which may be `asked` for a batch size."""
    if bulk and not any(given.values()):
        got = f"input {next(iter(given))!r} has no axes" if given else "there are no inputs"
        raise InvalidArgumentError(f"predict() runs over axis 0, but {got}")
    shapes, stacked = {}, []
    sizes: dict[str, int | None] = {}  # The declared size of axis 0, of each input that has one.
    for name in given:
        declared = model.inputs[name].shape
        shapes[name] = shape = _upright(given[name], declared, bulk)
        if bulk and declared is not None and len(shape) == len(declared) + 1:
            stacked.append(name)
            sizes[name] = 1
            continue
        _check_other_axes(model, name, shape, bulk)
        if shape and (declared is None or len(declared) == len(shape)):
            sizes[name] = declared[0] if declared else None
    _check_ranks_agree(model, {n: shape for n, shape in shapes.items() if n not in stacked})
    misfits = [n for n, size in sizes.items() if n in stacked or size not in (None, shapes[n][0])]
    if not (misfits or bulk):
        return Plan(shapes)
    rows = _beside(model, misfits, sizes, shapes, bulk) if misfits else _with_rows(model, sizes)
    cut = _Cut(model, Plan(shapes, rows, stacked), {sizes[name] for name in rows})
    if len(rows) > max(len(misfits), 1) and (whole := cut.unless_paired()):
        return whole
    if stacked:
        return cut.by_row
    if not bulk:
        return cut.for_call()
    return cut.in_open_batches(asked) if cut.size is None else cut.in_fixed_batches(cut.size, asked)


def _upright(shape: tuple[int, ...], declared: Any, bulk: bool) -> tuple[int, ...]:
    """A flat column for `[?, 1]` is a column of rows, and `[]` is no rows of any shape."""
    if len(shape) == 1 and declared and (declared[1:] == (1,) or (bulk and not shape[0])):
        return (*shape, *(size or 0 for size in declared[1:]))
    return shape


def _check_other_axes(model: Facts, name: str, shape: tuple[int, ...], bulk: bool) -> None:
    """The axes past the first must be as declared, unless the ops check them."""
    declared = model.inputs[name].shape
    if declared is None or fits(shape, with_any_rows(declared)):
        return
    if model.shapes_are_hints and not (bulk and 0 < len(shape) != len(declared)):
        return
    if len(shape) == len(declared):
        axis = next(a for a in range(1, len(shape)) if declared[a] not in (None, shape[a]))
        advice = f"axis {axis} is fixed at {declared[axis]}"
    elif len(shape) > len(declared):
        advice = "remove the extra axes" + ", or use predict() to run over axis 0" * (not bulk)
    elif fits(shape, declared[1:]):
        advice = "add the batch axis, as in x[None]"
    else:
        advice = f"reshape it to {len(declared)} axes"
    raise _refusal(model, name, shape, advice)


def _check_ranks_agree(model: Facts, shapes: Shapes) -> None:
    """Inputs may gain or lose axes only together, since ops would broadcast their rows apart."""
    declared = {name: model.inputs[name].shape for name, shape in shapes.items() if shape}
    gains = {n: len(shapes[n]) - len(shape) for n, shape in declared.items() if shape}
    if len(set(gains.values())) > 1:
        name = next(name for name, gain in gains.items() if gain)
        raise _refusal(model, name, shapes[name], "give each input the axes that it declares")


def _is_table(model: Facts, name: str, among: Sequence[str]) -> bool:
    """A table gives the outputs no rows, or the other inputs work row by row while it is whole."""
    proof, others = model.follow(name), [other for other in among if other != name]
    return proof.is_table or (proof.lost and model.follow(*others).apart)


def _with_rows(model: Facts, sizes: Mapping[str, int | None]) -> list[str]:
    """Where every input fits as it is, those are cut that have the outputs' batch axis."""
    every = list(sizes)
    names = [n for n in every if len(every) > 1 and not _is_table(model, n, every)] or every
    if any(sizes[name] is None for name in names):
        return [n for n in names if sizes[n] is None or (sizes[n] != 1 and model.follow(n).arrives)]
    return [name for name in names if sizes[name] in _leading(model)] or names


def _beside(
    model: Facts, misfits: list[str], sizes: Mapping[str, int | None], shapes: Shapes, bulk: bool
) -> list[str]:
    """Where some inputs must be cut, each open input that is no table is cut with them."""
    first = misfits[0]
    others = [n for n, size in sizes.items() if size is None and not _is_table(model, n, misfits)]
    if sizes[first] != 1:
        return misfits + others
    for name in others:  # A single row broadcasts, so the graph takes either meaning.
        if shapes[name][0] == shapes[first][0]:
            raise InvalidArgumentError(
                f"input {name!r} may have a row for each row of {first!r}, or may go whole with "
                "each, and the model does not tell; use map()"
            )
    return misfits + others if bulk else misfits


class _Cut:
    """The inputs that have rows, and the rules for the size of their batches."""

    def __init__(self, model: Facts, by_row: Plan, sizes: set[int | None]) -> None:
        self.model, self.by_row, self.rows = model, by_row, by_row.rows
        lengths = {name: by_row.shapes[name][0] for name in self.rows}
        if len(set(lengths.values())) > 1 or len(sizes - {None}) > 1 or 0 in sizes:
            takes = ", ".join(f"{name!r} takes {model.inputs[name]}" for name in self.rows)
            raise InvalidArgumentError(
                f"inputs with rows need one length and one batch size, but got {lengths}; {takes}"
            )
        self.count, self.size = lengths[self.rows[0]], max(filter(None, sizes), default=None)
        self.any_open, self.carries = None in sizes, model.state not in (None, "reset")

    def unless_paired(self) -> Plan | None:
        """Inputs are cut together only if their rows meet one to one. In doubt, none is cut."""
        proof = self.model.follow(*self.rows)
        unsaid = proof.unpaired and not self.model.every_input_has_rows
        in_doubt = unsaid and self.any_open and self.count > 1
        if proof.crossed or (in_doubt and (self.size or self.model.state)):
            raise InvalidArgumentError(
                f"the model is not known to take {self.rows} row by row together, so they cannot "
                "be cut; use map()"
            )
        return self.by_row._replace(batch=self.count) if in_doubt else None

    def for_call(self) -> Plan:
        """A call with another number of rows than the declared one."""
        size, proof, leading = self.size or 1, self._proof(), _leading(self.model)
        tails = {(self.model.inputs[name].shape or ())[1:] for name in self.rows}
        # The samples of a waveform are no rows, since no output has one for each.
        is_waveform = min(size, self.count) > 1 and tails <= {(), (1,)}
        if (is_waveform and not leading & {size, None}) or (self.count and proof.resizable):
            return Plan(self.by_row.shapes)
        # A row that runs alone meets no other. But old converters declared any vector as [1].
        runs_alone = size == 1 and leading == {1} and tails != {()} and not self.carries
        if proof.apart or runs_alone:
            return self.by_row._replace(batch=size, pads=True)
        advice = "so use predict() to run it over any number of rows"
        raise self._refusal(f"the model's batch is fixed at {size}, {advice}")

    def in_open_batches(self, asked: int | None) -> Plan:
        """`predict` chooses a batch size only where the rows are proved not to mix."""
        if self.model.state:  # The rows of a batch would share one state.
            return self.by_row._replace(batch=(self.carries and asked) or 1)
        if min(asked or self._best_batch(), self.count) <= 1:
            return self.by_row
        proof = self._proof()
        if not (proof.batched or proof.lost) or _leading(self.model) != {None}:
            return self.by_row  # An output has no batch axis.
        if asked or proof.unmixed:
            return self._batched(asked, proof)
        if proof.lost:
            return self.by_row
        raise self._refusal(
            f"op {proof.mixer!r} mixes the rows of a batch, so call the model on all of them, or "
            "give predict() a batch_size"
        )

    def in_fixed_batches(self, size: int, asked: int | None) -> Plan:
        """`predict` keeps to the declared size, and pads only where that harms no other row."""
        if size == 1 and min(asked or self._best_batch(), self.count) <= 1:
            return self.by_row
        proof = self._proof()
        if proof.resizable:
            return self._batched(asked, proof)
        has_rows = (proof.batched or proof.lost) and _leading(self.model) <= {size, None}
        if size > 1 and not has_rows:
            raise self._refusal("an output has no row for each of its rows, so use map()")
        if self.count % size and (self.carries or not (proof.unmixed or (asked and proof.lost))):
            harm = f"would reach the others at op {proof.mixer!r}"
            if self.carries or proof.lost:
                unproved = "might change the others (batch_size= vouches that it does not)"
                harm = "would enter the model's state" if self.carries else unproved
            raise self._refusal(
                f"padding {self.count} rows {harm}, so give predict() a multiple of {size}"
            )
        return self.by_row._replace(batch=size, pads=True)

    def _batched(self, asked: int | None, proof: Proof) -> Plan:
        if not (proof.unmixed and self.model.compiles_shapes):
            return self.by_row._replace(batch=asked or self._best_batch())
        most = asked or 1 << self._best_batch().bit_length() - 1  # Powers of two, filled up.
        return self.by_row._replace(batch=min(most, 1 << (self.count - 1).bit_length()), pads=True)

    def _best_batch(self) -> int:
        model, shapes = self.model, self.by_row.shapes
        row_bytes = sum(
            math.prod(shapes[name][1:]) * getattr(model.inputs[name].dtype, "itemsize", 1)
            for name in self.rows
        )
        room = max(model.batch_bytes, min(model.least_batch * row_bytes, _LEAST_BATCH_BYTES))
        return max(1, min(room // max(row_bytes, 1), _LARGEST_BATCH))

    def _proof(self) -> Proof:
        """The graph says nothing of shapes that it was not made for."""
        shapes, inputs = self.by_row.shapes, self.model.inputs
        known = all(fits(shapes[name], with_any_rows(inputs[name].shape)) for name in self.rows)
        return self.model.follow(*self.rows) if known else Proof(None, ())

    def _refusal(self, advice: str) -> InvalidArgumentError:
        return _refusal(self.model, self.rows[0], self.by_row.shapes[self.rows[0]], advice)


def _leading(model: Facts) -> set[int | None]:
    """The declared sizes of the outputs' axis 0. A scalar counts as 0."""
    shapes = (spec.shape for spec in model.outputs.values())
    return {None if shape is None else (*shape, 0)[0] for shape in shapes}


def _refusal(model: Facts, name: str, shape: tuple[int, ...], advice: str) -> InvalidArgumentError:
    spec = model.inputs[name]
    return InvalidArgumentError(
        f"input {name!r} takes {spec} but got {describe(spec.dtype, shape)}; {advice}"
    )
