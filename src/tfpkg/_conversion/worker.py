"""The child process: loads the original, converts it, and checks the result."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tfpkg._conversion import check, converter, trials
from tfpkg._conversion.schemes import Candidate, Schemes
from tfpkg._conversion.stand_in import StandIn
from tfpkg._jobs import progress
from tfpkg._jobs.job import TOLERANCES, Job, Result
from tfpkg._native.arrays import Array
from tfpkg._opening import finding
from tfpkg._opening.options import Options
from tfpkg._runtime.lite import LiteBackend
from tfpkg._runtime.session import SessionBackend, SessionEndpoint
from tfpkg._util.hashing import file_digest
from tfpkg.errors import AbortedError, ConversionError, Error
from tfpkg.lite._format.custom_names import needs_tensorflow
from tfpkg.lite._format.schema import FLEX, Schema
from tfpkg.model import Model, Signature, TensorSpec

# The stand-in carries over the content of a table only as constants.
_CHANGING_TABLE_OP = re.compile(r"\w*Mutable\w*|LookupTable(Insert|Remove)\w*")
# XNNPACK takes no 3D convolution, and tfpkg runs TensorFlow 1's arrays in Python.
_SLOW_ON_LITE = ("CONV_3D", "FlexTensorArray")


def work(source: str | bytes, fingerprint: str | None, job: Job, scratch: str) -> Result:
    """Do the job in a folder."""
    converter.require_available()
    found = finding.find(source, job.options.max_bytes)
    if fingerprint and found.fingerprint != fingerprint:
        raise AbortedError(f"{found.name} changed while it was being converted; try again")
    # With "auto" the model has the same signatures on either engine.
    only, result = None if job.options.engine == "auto" else job.options.signature, None
    if job.options.engine == "lite" and only is not None:  # It keeps the others too, if it can.
        with suppress(ConversionError):
            result = _convert(found, job, None, Path(scratch, "whole"))
    result = result or _convert(found, job, only, Path(scratch, "model"))
    found.require_unchanged("its conversion")
    return result


def _convert(found: finding.FoundModel, job: Job, only: str | None, folder: Path) -> Result:
    started, engine = time.time(), job.options.engine
    backend = SessionBackend(found, job.options)
    files, why_not_kept = _files_read(backend, started)
    original = Model(backend)
    signatures = original.signatures if only is None else {only: original.signatures[only]}
    _require_fit(signatures.values(), engine)
    model = StandIn(backend.session, signatures, folder, portable=engine is None)
    by_row = job.quantize is not None and not original.stateful
    examples = [
        call
        for example in job.examples
        for call in trials.example_calls(original.default_signature, example, by_row=by_row)
    ]
    progress.tell("Converting")
    with ThreadPoolExecutor(1) as pool:  # The original runs while the converter works.
        running = pool.submit(_trials, original, signatures, examples, model)
        floats = model.convert(None)
        tolerance = TOLERANCES[job.quantize] if job.tolerance is None else job.tolerance
        judge = check.Check(original, running.result(), tolerance, is_default=job.tolerance is None)
    scheme, data, speedup = (
        Schemes(model, floats, judge).make(job.quantize)
        if job.quantize
        else Candidate("float32", model.finish(floats))
    )
    flex_ops = _flex_ops(data, engine)
    converted = _load(data, job, any(each._endpoint.stateful for each in signatures.values()))
    gaps = judge.require(converted, quantized=scheme != "float32")
    report = {
        "scheme": scheme,
        "speedup": speedup,
        "held_out": len(trials.held_out(len(examples))) if scheme in ("int8", "mixed") else 0,
        **_accuracy(gaps, {key: model.twins.get(key, key) for key in signatures}),
        "checked_calls": tuple(str(trial) for trial in judge.trials if trial.is_comparable),
        "flex_ops": flex_ops,
        "flex_reasons": {op: model.why_flex(op) for op in flex_ops},
        "needs_libtensorflow": any(needs_tensorflow(FLEX + op) for op in flex_ops),
    }
    ports = {key: (_plain(each.inputs), _plain(each.outputs)) for key, each in signatures.items()}
    facts = {"ports": ports, "default_signature": backend.default_signature, "files": files}
    return Result(data, facts, report, why_not_kept)


def _require_fit(signatures: Collection[Signature], engine: str | None) -> None:
    """With "auto", Lite must also take every call that libtensorflow takes."""
    if not signatures:
        raise ConversionError("the model has no signatures; export it with some")
    for each in (signature._endpoint for signature in signatures):
        assert isinstance(each, SessionEndpoint)
        if each.offer.refusal:
            raise ConversionError(str(each.offer.refusal))
        if engine == "auto" and (each.is_flexible or each.features):
            raise ConversionError("Lite takes no optional, ragged or sparse inputs, nor features")


def _flex_ops(data: bytes, engine: str | None) -> tuple[str, ...]:
    """Raise for an unfit op. "auto" goes by the ops alone, so that all machines choose alike."""
    names = sorted({code.name for code in Schema(memoryview(data)).op_codes})
    for name in names if engine == "auto" else ():
        if needs_tensorflow(name):
            raise ConversionError(f"the op {name} would need libtensorflow all the same")
        if name.startswith(_SLOW_ON_LITE):
            raise ConversionError(f"the op {name} is slow on Lite")
    flex_ops = tuple(name.removeprefix(FLEX) for name in names if name.startswith(FLEX))
    if changing := next(filter(_CHANGING_TABLE_OP.fullmatch, flex_ops), None):
        raise ConversionError(f"a Lite model cannot keep a table that changes ({changing})")
    return flex_ops


def _files_read(backend: SessionBackend, since: float) -> tuple[dict[str, str | None], str | None]:
    paths, untraced = backend.files_read()
    hashes = {path: file_digest(path) for path in paths}
    doubts = [f"which files its op {op!r} reads cannot be told" for op in untraced]
    for path in filter(hashes.get, paths):
        if since < Path(path).stat().st_ctime:
            doubts.append(f"{path} changed while it was being read")
    return hashes, min(doubts, default=None)


def _trials(
    original: Model,
    signatures: Mapping[str, Signature],
    examples: list[dict[str, Array]],
    model: StandIn,
) -> list[trials.Trial]:
    """The examples go to each signature that has the default's inputs. A twin needs only one."""

    def inputs(signature: Signature) -> dict[str, str]:
        return {name: str(spec) for name, spec in signature.inputs.items()}

    found = []
    for key, signature in signatures.items():
        if not examples or inputs(signature) != inputs(original.default_signature):
            found += trials.seeded(signature, model.table_keys)
        elif key in model.twins:
            found.append(trials.Trial(key, examples[0], signature(examples[0])))
        else:
            found += trials.given(signature, examples)
    progress.tell("Converting")  # The converter is likely to be still at work.
    if original.stateful:  # A second round shows each signature what the others wrote.
        found += [t._replace(expected=signatures[t.signature](t.inputs)) for t in found]
    return found


def _accuracy(gaps: check.Gaps, checked_as: Mapping[str, str]) -> dict[str, object]:
    errors = {
        key: {name: gap.scaled_error for (of, name), (gap, _) in gaps.items() if of == first}
        for key, first in checked_as.items()
    }
    scores = [
        gap.agreeing_rows / gap.rows
        for (key, name), (gap, trial) in gaps.items()
        if gap.rows and trial.expected[name].ndim == 2 and key == checked_as[key]
    ]
    return {"errors": errors, "top1_agreement": min(scores, default=None)}


def _load(data: bytes, job: Job, original_is_stateful: bool) -> Model:
    try:
        backend = LiteBackend(finding.find(data), Options(job.options.threads, state="carry"))
    except Error as error:
        raise ConversionError(f"the converted model does not load: {error}") from None
    # A variable that no output depends on, such as the seed of Keras' dropout, is no state in Lite.
    if original_is_stateful and not (backend.stateful or backend.model.has_variable_handles):
        raise ConversionError("the original keeps state between calls, and the Lite model does not")
    return Model(backend)


def _plain(specs: Mapping[str, TensorSpec]) -> dict[str, object]:
    return {key: (spec.name, spec.shape) for key, spec in specs.items()}
