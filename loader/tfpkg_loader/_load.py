"""The search: override, already loaded, system, bundled."""

import ctypes
import os
import warnings
from _thread import RLock
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from . import _bundle, _system
from ._linker import SharedObject, loaded_objects
from ._platform import HOST
from ._requirements import check_symbols, check_version
from ._results import AbsentError, Attempt, Library, LoadError, UnusableError
from ._settings import Settings
from ._spec import Package, Spec

_libraries: dict[tuple[str, str], Library] = {}
lock = RLock()
if hasattr(os, "register_at_fork"):
    # A child that was forked in the middle of a load would inherit half a library.
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

# A place to look, and how to get its library and the version that its packaging declares.
_Opened = tuple[SharedObject, str | None]
_Candidate = tuple[str, Callable[[], _Opened]]


def load(spec: Spec) -> Library:
    """Return the library that `spec` describes, loading it on the first call from any thread.

    Raises:
        LoadError: No usable copy was found. A later call searches again.
    """
    key = (spec.prefix, spec.name)
    with lock:
        if key not in _libraries:
            _libraries[key] = _Search(spec).run()
            _warn_of_missing_features(spec, _libraries[key])
        return _libraries[key]


class _Search:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.settings = Settings(spec.prefix)
        self.attempts: list[Attempt] = []
        self.override_variable = f"{spec.prefix}_{spec.name.upper()}_LIBRARY"
        self.override = os.environ.get(self.override_variable)

    def run(self) -> Library:
        trace = self.settings.trace
        steps = ["override"] if self.override else self.settings.steps
        trace(f"looking for the {self.spec.name} library for {HOST}: {', '.join(steps)}")
        for step in steps:
            for where, open_candidate in getattr(self, f"_{step}")():
                trace(f"{step}: trying {where}")
                try:
                    library = self._accept(step, *open_candidate())
                except (UnusableError, OSError) as error:
                    found = not isinstance(error, AbsentError)
                    self.attempts.append(Attempt(step, where, str(error), found))
                    trace(str(self.attempts[-1]))
                else:
                    trace(f"{step}: using {library.path}, version {library.version}")
                    return library
        raise self._failure()

    def _override(self) -> Iterator[_Candidate]:
        assert self.override
        path = os.path.abspath(os.path.expanduser(self.override))
        yield path, partial(self._open_foreign, path)

    def _loaded(self) -> Iterator[_Candidate]:
        copies = self._copies_in_process()
        for copy in copies:
            yield copy.path, partial(_already_open, copy)
        if not copies:
            yield "this process", partial(_absent, f"nothing exports {self.spec.probe}")

    def _system(self) -> Iterator[_Candidate]:
        for package in self.spec.packages:
            yield f"package {package.module}", partial(self._open_package, package)
        names = HOST.file_names(self.spec.stems, self.spec.abi)
        folders = _system.folders()
        path = None
        for path in _system.find(names, folders):
            yield path, partial(self._open_foreign, path)
        if path is None:
            yield ", ".join(names), partial(_absent, f"not in {os.pathsep.join(folders)}")

    def _bundled(self) -> Iterator[_Candidate]:
        for package in self.spec.resources:
            yield f"{package}/{HOST}", partial(self._open_bundle, package)

    def _open_package(self, package: Package) -> _Opened:
        path, version = _system.in_package(package)
        check_version(version, self.spec.oldest)
        return self._open_foreign(path, version)

    def _open_foreign(self, path: str, version: str | None = None) -> _Opened:
        from ._vetting import vet  # A normal start meets no foreign file.

        paths, main_first = vet(self.spec, path)
        self._refuse_second_copy(paths)
        if main_first:
            # The linker maps all of a library's dependencies or none, so a failure here leaves
            # no companion behind to clash with the next candidate's.
            try:
                return self._map([path]), version
            except UnusableError as error:
                if not any(os.path.basename(companion) in str(error) for companion in paths[:-1]):
                    raise
        return self._map(paths), version

    def _open_bundle(self, package: str) -> _Opened:
        bundle = _bundle.Bundle(package, self.spec.release)
        paths = bundle.paths(self.settings)
        self._refuse_second_copy(paths)
        # Staging has checked a bundle's symbols, so it can do without the cost of binding them all.
        return self._map(paths, lazy=True), bundle.version

    def _map(self, paths: Sequence[str], *, lazy: bool = False) -> SharedObject:
        for path in paths:
            fresh = not SharedObject.if_loaded(path)
            self.settings.trace(f"mapping {path}")
            try:
                mapped = SharedObject.open(path, lazy=lazy)
            except OSError as error:
                from ._diagnosis import explain

                raise UnusableError(explain(path, error)) from error
            if fresh and self.spec.on_open:
                self.spec.on_open(mapped.address)
        return mapped

    def _copies_in_process(self) -> list[SharedObject]:
        providers = (loaded.provider(self.spec.probe) for loaded in loaded_objects())
        return list({copy.path: copy for copy in providers if copy}.values())

    def _refuse_second_copy(self, paths: Sequence[str]) -> None:
        if not self.spec.exclusive:
            return
        clashes = [copy.path for copy in self._copies_in_process()]
        if clashes and SharedObject.if_loaded(paths[-1]):
            return
        companions = tuple(HOST.file_names(self.spec.companions, self.spec.abi))
        if not any(map(SharedObject.if_loaded, paths[:-1])):
            mapped = (loaded.path for loaded in loaded_objects())
            clashes += [path for path in mapped if os.path.basename(path).startswith(companions)]
        if clashes:
            raise UnusableError(
                f"{clashes[0]} is already in this process, and a second copy would abort it"
            )

    def _accept(self, step: str, mapped: SharedObject, version: str | None) -> Library:
        spec = self.spec
        if spec.version_symbol and (function := mapped.address(spec.version_symbol)):
            version = (ctypes.CFUNCTYPE(ctypes.c_char_p)(function)() or b"").decode("latin-1")
        check_version(version, spec.oldest)
        check_symbols([spec.probe, *spec.required], mapped.address)
        return Library(mapped.path, version or "unknown", step, self.attempts, mapped.address)

    def _failure(self) -> LoadError:
        spec = self.spec
        lines = [f"cannot load the {spec.name} library for {HOST}. Tried:"]
        lines += [f"  {attempt}" for attempt in self.attempts]
        if self.override:
            lines.append(f"{self.override_variable} is set, so nothing else was tried.")
        elif self.settings.get("SEARCH"):
            lines.append(f"{spec.prefix}_SEARCH limits the search to these steps.")
        if spec.advice and not any(attempt.found for attempt in self.attempts):
            lines.append(spec.advice)
        lines.append(f"Set {spec.prefix}_DEBUG=1 to trace each step.")
        error = LoadError("\n".join(lines))
        error.attempts = tuple(self.attempts)
        return error


def _already_open(copy: SharedObject) -> _Opened:
    return copy, None


def _absent(reason: str) -> _Opened:
    raise AbsentError(reason)


def _warn_of_missing_features(spec: Spec, library: Library) -> None:
    missing = [name for name, symbol in spec.features.items() if not library.address(symbol)]
    if missing and library.found_via in ("loaded", "system"):
        warnings.warn(
            f"using {library.path} (version {library.version}), which lacks {', '.join(missing)}; "
            f"set {spec.prefix}_SEARCH=bundled to use the bundled library instead",
            RuntimeWarning,
            stacklevel=3,
        )
