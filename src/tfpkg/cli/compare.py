"""`tfpkg compare`: two models on the same inputs."""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tfpkg._conversion.comparison import Difference, difference, seeded_inputs
from tfpkg._jobs.job import TOLERANCES
from tfpkg._native.arrays import Array
from tfpkg._opening import finding
from tfpkg._opening.bundles import BundleError
from tfpkg._opening.options import Options
from tfpkg._runtime import quantized
from tfpkg._tensor_spec import TensorSpec, spellings
from tfpkg.cli import _options
from tfpkg.cli._json import Report, number
from tfpkg.cli._measuring import timing
from tfpkg.cli._reading.inputs import Calls, ModelCall, default_signature
from tfpkg.cli._showing.terminal import duration, percentage, plain, progress, table
from tfpkg.errors import Error, InvalidArgumentError, ModelError
from tfpkg.media._target import stored_inputs
from tfpkg.model import Model, start_backend

_Shape = tuple[int | None, ...] | None
_SECONDS = 0.25  # How long each model is timed.
_OPEN_LENGTH = 32  # Enough for the strides of most networks that take pictures of any size.


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("a", metavar="A", help="the reference: a model's file, folder or archive")
    add("b", metavar="B", help="the model to compare with it")
    _options.add_choice(parser)
    _options.add_inputs(parser)
    _options.add_running(parser)
    _options.add_device(parser, "B")
    add(
        "--tolerance",
        type=_options.magnitude,
        default=TOLERANCES[None],
        metavar="E",
        help="the largest error that passes, as for convert: absolute for values up to 1, and "
        "relative above (default: %(default)g)",
    )
    add("--calls", type=_options.count, default=20, metavar="N", help="how many inputs to make up")
    add("--seed", type=_options.whole, default=0, metavar="N", help="the seed of those inputs")
    add("--json", action="store_true", help="print the comparison as JSON")


def run(args: argparse.Namespace) -> int:
    """Compare the outputs and the times. Return 1 if an error is beyond the tolerance."""
    options = Options(**_options.keywords(args), quantize=True)
    on_cpu = options._replace(device="cpu", precision="float32")
    with _load(args.a, on_cpu) as a, _load(args.b, options) as b:
        report = _compare(args, a, b)
    print(json.dumps(report, indent=2) if args.json else "\n".join(_lines(args, report)))
    return 0 if report["ok"] else 1


def _load(source: str, options: Options) -> Model:
    """A model with those of the options that its source takes."""
    try:
        found = finding.find(source)
    except BundleError:
        found = finding.find(source, member=options.member)
    tags = options.tags if found.format == "saved_model" else None
    inputs = None if found.format == "lite" else options.inputs
    return Model(start_backend(found, options._replace(tags=tags, inputs=inputs)))


def _compare(args: argparse.Namespace, a: Model, b: Model) -> Report:
    left, right = default_signature(a), default_signature(b)
    ours, theirs = ({n: s for n, s in f.inputs.items() if not s.optional} for f in (left, right))
    inputs, outputs = _match(ours, theirs), _match(left.outputs, right.outputs)
    if not len(inputs) == len(ours) == len(theirs):
        raise InvalidArgumentError(
            f"the models take different inputs: {list(ours)} and {list(theirs)}"
        )
    # The inputs are read by one model's names, metadata and quantisation.
    reader, other = sorted((a, b), key=_knowledge, reverse=True)
    names = inputs if reader is a else {match: name for name, match in inputs.items()}
    calls = Calls(args, reader) if args.values else _made_up(args, reader, other, names)
    differences = dict.fromkeys(outputs, Difference())
    with (
        timing.advising(made_up=not args.values),
        progress(len(calls) if isinstance(calls, Calls) else args.calls) as show_done,
    ):
        for count, call in enumerate(calls, 1):
            real = _in_real_numbers(call.values, stored_inputs(reader))
            requests = {reader: real, other: {names.get(n, n): v for n, v in real.items()}}
            if count == 1:
                first = requests
            expected = _call("A", a, requests[a], call.starts_afresh)
            actual = _call("B", b, requests[b], call.starts_afresh)
            for name, match in outputs.items():
                found = difference(expected[name], actual[match])
                differences[name] = differences[name].merged(found)
            show_done(call.step + 1)
    judged = {n: _judged(found, outputs[n], args.tolerance) for n, found in differences.items()}
    unmatched = {
        "a": [name for name in left.outputs if name not in outputs],
        "b": [name for name in right.outputs if name not in outputs.values()],
    }
    return {
        "ok": all(output["ok"] for output in judged.values()) and not any(unmatched.values()),
        "calls": count,
        "seed": None if args.values else args.seed,
        "inputs": inputs,
        "outputs": judged,
        "unmatched_outputs": unmatched,
        "seconds": {"a": _median_seconds(a, first[a]), "b": _median_seconds(b, first[b])},
    }


def _match(left: Mapping[str, TensorSpec], right: Mapping[str, TensorSpec]) -> dict[str, str]:
    """Pair tensors by name. If as many are then left on each side, by shape and then by order."""
    pairs: dict[str, str] = {}
    rules: list[Callable[[str, str], bool]] = [str.__eq__, lambda a, b: b in spellings(a)]
    if len(left) == len(right):
        rules += [lambda a, b: _may_be_equal(left[a].shape, right[b].shape), lambda a, b: True]
    for fits, name, other in itertools.product(rules, left, right):
        if name not in pairs and other not in pairs.values() and fits(name, other):
            pairs[name] = other
    return {name: pairs[name] for name in left if name in pairs}


def _may_be_equal(left: _Shape, right: _Shape) -> bool:
    return None not in (left, right) and _narrowed(left, right) == _narrowed(right, left)


def _narrowed(shape: _Shape, other: _Shape) -> _Shape:
    """A shape, with what it leaves open taken from another."""
    if shape is None or other is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple(b if a is None else a for a, b in zip(shape, other, strict=True))


def _knowledge(model: Model) -> tuple[bool, bool]:
    """How much a model says about the range of its inputs."""
    try:
        described = bool(model.metadata and model.metadata.inputs)
    except ModelError:
        described = False
    return any(map(quantized.applies, stored_inputs(model).values())), described


def _made_up(
    args: argparse.Namespace, reader: Model, other: Model, names: Mapping[str, str]
) -> Iterator[ModelCall]:
    """Inputs that both models take. Where one is quantised, they cover its range."""
    specs = {}
    for name, match in names.items():
        spec, theirs = stored_inputs(reader)[name], other.default_signature.inputs[match]
        shape = _narrowed(spec.shape, theirs.shape)
        specs[name] = TensorSpec(spec.name, spec.dtype, shape, spec.quantization)
    for step in range(args.calls):
        values = seeded_inputs(specs, seed=args.seed + step, length=_OPEN_LENGTH, integers_below=2)
        yield ModelCall(dict(values), {}, step=step)


def _in_real_numbers(values: timing.Request, stored: Mapping[str, TensorSpec]) -> timing.Request:
    real = dict(values)
    for name, spec in stored.items():
        if isinstance(value := values.get(name), np.ndarray) and value.dtype == spec.dtype:
            real[name] = quantized.dequantize(value, spec)
    return real


def _call(letter: str, model: Model, request: timing.Request, afresh: bool) -> dict[str, Array]:
    try:
        if afresh:
            model.reset()
        return model(request)
    except Error as error:
        raise type(error)(f"model {letter}: {error}") from error


def _median_seconds(model: Model, request: timing.Request) -> float:
    with timing.repeatable(model) as timed:
        return statistics.median(timing.latencies(timed, [request], _SECONDS))


def _judged(found: Difference, other: str, tolerance: float) -> Report:
    return {
        "b": other,
        "error": number(found.scaled_error),
        "largest_error": number(found.largest_error),
        "tolerance": tolerance,
        "top1_agreement": found.agreeing_rows / found.rows if found.rows else None,
        "mismatch": found.mismatch or None,
        "ok": found.scaled_error <= tolerance,
    }


def _lines(args: argparse.Namespace, report: Report) -> Iterator[str]:
    times = report["seconds"]
    yield table(
        [("A", args.a, duration(times["a"])), ("B", args.b, duration(times["b"]))],
        headings=("", "model", "time a call"),
        right=[2],
    )
    kind = "given" if args.values else f"made-up (seed {args.seed})"
    yield f"\nOn {report['calls']:,} {kind} input{'s' * (report['calls'] > 1)}"
    for name, other in report["inputs"].items():
        if name != other:
            yield plain(f"  A's input {name} is B's {other}")
    rows = [
        (
            name if name == output["b"] else f"{name} / {output['b']}",
            f"{float(output['error']):.3g}",
            f"{output['tolerance']:.3g}",
            percentage(output["top1_agreement"]),
            output["mismatch"] or ("" if output["ok"] else "beyond the tolerance"),
        )
        for name, output in report["outputs"].items()
    ]
    headings = ("output", "error", "tolerance", "top-1 agreement", "")
    yield table(rows, headings=headings, right=[1, 2, 3])
    for side, names in report["unmatched_outputs"].items():
        if names:
            yield plain(f"  Only {side.upper()} gives {', '.join(names)}")
    yield "\nThe models agree." if report["ok"] else "\nThe models differ."
