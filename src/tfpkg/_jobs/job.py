"""One conversion, run in a child process so that a crash in the converter is only an exception."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tfpkg import sources
from tfpkg._jobs import progress
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._util import child
from tfpkg.errors import ConversionError, Error, InvalidTypeError, UnavailableError

TOLERANCES = {None: 1e-4, "float16": 1e-2, "dynamic": 1e-1, "int8": 0.2, "auto": 0.03}


class Job(NamedTuple):
    """What to convert, and how to check it."""

    options: Options
    """How to load the original, and with `engine` what will run the result; None is any runtime."""
    quantize: str | None = None
    tolerance: float | None = None
    examples: Sequence[Any] = ()


class Result(NamedTuple):
    """A Lite model that has passed its check."""

    data: bytes
    facts: dict[str, Any]
    """What a later load needs to know of the original, as JSON can hold it.

    `ports` has each signature's inputs and outputs as {name: (tensor, shape)}, `files` the hash of
    each outside file by its path in the graph, and `default_signature` a name.
    """
    report: dict[str, Any]
    """The fields of a `Conversion` that tell of the model, and not of its file."""
    why_not_kept: str | None
    """Why `files` may not tell a later load that the result is out of date."""


class CrashError(ConversionError):
    """The child process died, which may say more about the machine than about the model."""


def run(
    found: FoundModel,
    job: Job,
    scratch_parent: str | None = None,
    listener: progress.Listener | None = None,
) -> Result:
    """Convert and check a model, or raise what the child process raised."""
    relay = partial(progress.relay, listener=listener) if listener else None
    try:
        with tempfile.TemporaryDirectory(prefix="tfpkg-converting-", dir=scratch_parent) as name:
            arguments = *_source(found, Path(name)), job, name
            result: Result = child.call("tfpkg._conversion.worker:work", arguments, name, relay)
            return result
    except ConversionError as error:
        raise type(error)(f"cannot convert {found.name}: {error}") from None
    except Error:
        raise
    except child.DiedError as error:
        raise CrashError(f"cannot convert {found.name}: the converter's {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot convert {found.name}: {error}") from error
    except pickle.PicklingError as error:
        raise InvalidTypeError(f"an example is an array, or a dict of arrays ({error})") from None


def _source(found: FoundModel, scratch: Path) -> tuple[str | bytes, str | None]:
    """Where the child finds the model, and the fingerprint that a file there must have."""
    # The child may not use the cache, which has the graph of a Keras file.
    if found.address and not found.scratch and found.format != "keras":
        return found.address, found.fingerprint
    if found.folder is None:
        return bytes(found.data), None
    (copy := scratch / "original").mkdir()
    sources.copy_tree(found.folder, copy)
    return str(copy), found.fingerprint
