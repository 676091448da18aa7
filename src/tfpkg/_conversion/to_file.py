"""`convert`: from a SavedModel or a GraphDef to a `.tflite` file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from tfpkg import sources
from tfpkg._jobs import job
from tfpkg._jobs.progress import Listener
from tfpkg._opening import finding
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._util.files import expanded, refuse_to_replace, replacing
from tfpkg.errors import InvalidArgumentError, InvalidTypeError


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """What `convert` wrote, and how it compared with the original."""

    path: Path
    size: int
    """The file's size in bytes."""
    scheme: str
    """`float32`, `float16`, `dynamic`, `int8`, or `mixed` for some layers in int8."""
    speedup: float
    """How many times as fast as the float32 file it ran here, for one example on one thread."""
    errors: Mapping[str, Mapping[str, float]]
    """By signature and output, the largest error: absolute for values up to 1, else relative."""
    top1_agreement: float | None
    """Where outputs are rows of scores, the least share of rows that keep their top class."""
    held_out: int
    """How many examples were only checked, and not also calibrated on."""
    checked_calls: tuple[str, ...]
    """The calls that were compared, each with the types and shapes of its inputs."""
    flex_ops: tuple[str, ...]
    """The TensorFlow ops that are in the file as Flex ops."""
    flex_reasons: Mapping[str, str]
    """Why each of those could not become built-in ops."""
    needs_libtensorflow: bool
    """Whether tfpkg needs libtensorflow to run any of those."""

    @property
    def error(self) -> float:
        """The largest of `errors`."""
        return max((e for outputs in self.errors.values() for e in outputs.values()), default=0.0)


def convert(
    source: sources.Source,
    output: str | os.PathLike[str],
    *,
    quantize: Literal["float16", "dynamic", "int8", "auto"] | None = None,
    examples: Any = None,
    tolerance: float | None = None,
    signature: str | None = None,
    member: str | None = None,
    tags: str | Iterable[str] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    max_bytes: float | None = None,
    progress: Listener | None = None,
) -> Conversion:
    """Convert a TensorFlow or Keras model to a `.tflite` file that gives the same results.

    Args:
        source: The model, as for `load`.
        output: The file to write. It is replaced in one step, once the check has passed.
        quantize: `"float16"` and `"dynamic"` store the weights in 16 and in 8 bits. `"int8"` also
            computes in 8 bits, and `"auto"` chooses the fastest file that is within the tolerance.
            The last two need `examples`. Inputs and outputs keep their types.
        examples: What to calibrate and check on, in place of random inputs: an array or a mapping
            of inputs for one call, or a list of those for several. They are for the default
            signature, and for any other with the same inputs.
        tolerance: The largest error to accept. The default is 1e-4, or 0.01 with `"float16"`, 0.1
            with `"dynamic"`, 0.2 with `"int8"` and 0.03 with `"auto"`. A default is raised where
            the original's own rounding is larger.
        signature: The only signature to convert. The default is all of them.
        member: As for `load`, and so are `tags`, `inputs`, `outputs` and `max_bytes`.
        progress: Called now and then with the name of a stage, its steps done, and all its steps.

    Raises:
        ConversionError: The model cannot be converted, or the result differs from the original.
        UnimplementedError: The libtensorflow in use has no converter that tfpkg can call.
    """
    if not isinstance(quantize, str | None) or quantize not in job.TOLERANCES:
        choices = ", ".join(repr(name) for name in job.TOLERANCES if name)
        raise InvalidArgumentError(f"quantize is one of {choices}, not {quantize!r}")
    if quantize in ("int8", "auto") and examples is None:
        raise InvalidArgumentError(
            f"quantize={quantize!r} needs examples, to find the range of each tensor; give some "
            "dozens of real inputs"
        )
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise InvalidArgumentError(f"tolerance is a finite number from 0 up, not {tolerance!r}")
    if progress is not None and not callable(progress):
        raise InvalidTypeError(f"progress is a function of (stage, done, total), not {progress!r}")
    found = finding.find(source, max_bytes, member=member)
    if found.format == "lite":
        raise InvalidArgumentError(f"{found.name} is a Lite model already")
    path = _checked_output(output, found)
    options = Options(
        signature=signature, tags=tags, inputs=inputs, outputs=outputs, max_bytes=max_bytes
    ).checked(found)
    wanted = job.Job(options, quantize, tolerance, _calls(examples))
    result = job.run(found, wanted, listener=progress)
    refuse_to_replace(str(path), result.facts["files"], "a file that the model reads")
    with replacing(str(path)) as file:
        file.write(result.data)
    return Conversion(path=path, size=len(result.data), **result.report)


def _checked_output(output: Any, found: FoundModel) -> Path:
    """Refuse, before the work is done, a path that cannot or must not be written."""
    if not isinstance(output, str | os.PathLike):
        raise InvalidTypeError(f"output is the path of the .tflite file to write, not {output!r}")
    path = Path(expanded(output))
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        problem = "it is a folder"
    elif not os.path.isdir(path.parent) or "\0" in path.name:  # noqa: PTH112
        problem = "there is no such folder"
    else:
        refuse_to_replace(str(path), found.paths(), "the model to convert, or a file of it")
        return path
    raise InvalidArgumentError(f"cannot write {path}: {problem}")


def _calls(examples: Any) -> list[Any]:
    if examples is None:
        return []
    is_one = isinstance(examples, Mapping | str | bytes) or hasattr(examples, "__array__")
    calls = [examples] if is_one or not isinstance(examples, Iterable) else list(examples)
    if not calls:
        raise InvalidArgumentError("examples is empty; leave it out to check on random inputs")
    return [dict(call) if isinstance(call, Mapping) else call for call in calls]
