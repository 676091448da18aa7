"""A SavedModel or a GraphDef that runs on Lite, for `load(engine=...)`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from tfpkg._native import libraries
from tfpkg._native.specs import PREFIX
from tfpkg._opening import cache
from tfpkg._opening.cache import Cached
from tfpkg._opening.finding import FoundModel
from tfpkg._opening.options import Options
from tfpkg._runtime.lite import LiteBackend, LiteEndpoint
from tfpkg._tensor_spec import TensorSpec
from tfpkg._util.hashing import file_digest
from tfpkg._version import CONVERTER_VERSION
from tfpkg.errors import ConversionError, Error
from tfpkg_loader._settings import Settings

_FOR_THE_JOB = ("threads", "signature", "engine", "tags", "inputs", "outputs", "max_bytes")


def start(found: FoundModel, options: Options) -> ConvertedBackend | None:
    """The model on Lite, or None where `engine="auto"` leaves it on libtensorflow."""
    try:
        entry = _entry(found, options)
        if entry.data:
            return ConvertedBackend(found, options, entry)
        refusal = entry.facts["refusal"]
    except Error as error:
        if options.engine != "auto":
            raise
        refusal = error
    Settings(PREFIX).trace(f"staying on libtensorflow: {refusal}")
    return None


def _entry(found: FoundModel, options: Options) -> Cached:
    tags = [options.tags] if isinstance(options.tags, str) else options.tags
    recipe = (
        found.fingerprint,
        None if tags is None else sorted(map(repr, tags)),
        (options.signature, options.inputs, options.outputs, options.engine),
        CONVERTER_VERSION,
    )
    make = partial(_convert, found, options)
    return cache.entry(recipe, make, f"the conversion of {found.name}", _is_current)


def _convert(found: FoundModel, options: Options, scratch_parent: str | None) -> Cached:
    """An entry with no bytes records why `engine="auto"` chose libtensorflow."""
    from tfpkg._jobs import job

    wanted = job.Job(Options(**{name: getattr(options, name) for name in _FOR_THE_JOB}))
    try:
        result = job.run(found, wanted, scratch_parent)
    except ConversionError as error:
        if options.engine != "auto" or isinstance(error, job.CrashError):
            raise
        return Cached(memoryview(b""), {"refusal": str(error)})
    facts = {**result.facts, "lite": libraries.load("lite").version}
    return Cached(memoryview(result.data), facts, result.why_not_kept)


def _is_current(stored: Cached) -> bool:
    # The check vouched for the model on one Lite library. That library's version is not in the
    # recipe, so that the entry can be read while the library is being mapped.
    return not stored.data or (
        stored.facts["lite"] == libraries.load("lite").version
        and all(file_digest(path) == read for path, read in stored.facts["files"].items())
    )


class ConvertedBackend(LiteBackend):
    """Runs the converted bytes, under the original's names, order and declared shapes."""

    def __init__(self, found: FoundModel, options: Options, entry: Cached) -> None:
        # The conversion has already made `outputs` the outputs of the signatures.
        super().__init__(found, options._replace(outputs=None), entry.data)
        self.options, self._ports = options, entry.facts["ports"]
        self.default_signature = entry.facts["default_signature"]
        self.outside_files: list[str] = list(entry.facts["files"])

    def endpoints(self) -> dict[str, LiteEndpoint]:
        """Make an endpoint for each signature."""
        return {key: self._endpoint(key, *ports) for key, ports in self._ports.items()}

    def _endpoint(self, key: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> LiteEndpoint:
        entry = self.model.schema.signatures[key]
        entry = entry._replace(
            inputs={name: entry.inputs[name] for name in inputs},
            outputs={name: entry.outputs[name] for name in outputs},
        )
        endpoint = LiteEndpoint(self, entry)
        endpoint.inputs = _as_declared(endpoint.inputs, inputs)
        endpoint.outputs = _as_declared(endpoint.outputs, outputs)
        return endpoint


def _as_declared(specs: Mapping[str, TensorSpec], ports: dict[str, Any]) -> dict[str, TensorSpec]:
    return {
        name: TensorSpec(tensor, specs[name].dtype, None if shape is None else tuple(shape))
        for name, (tensor, shape) in ports.items()
    }
