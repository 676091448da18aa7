"""Loads the two libraries and the extension, and turns the loader's errors into tfpkg's."""

from functools import cache
from types import ModuleType

import tfpkg_loader
from tfpkg._native import quiet
from tfpkg._native.specs import PREFIX, SPECS
from tfpkg.errors import InvalidArgumentError, LibraryLoadError


def native_library(name: str) -> tfpkg_loader.Library:
    """Load `"lite"` or `"tensorflow"`, and return its `path`, `version` and `found_via`.

    Raises:
        LibraryLoadError: No usable library was found. The message lists every attempt.
    """
    if not isinstance(name, str) or name not in SPECS:
        raise InvalidArgumentError(f"the libraries are 'lite' and 'tensorflow', but got {name!r}")
    return load(name)


@cache
def load(name: str) -> tfpkg_loader.Library:
    """Return one of the libraries, which is loaded once in a process."""
    from tfpkg._native.extension import required_symbols  # Which imports this module.

    spec = SPECS[name]._replace(required=required_symbols(name))
    try:
        with quiet.while_loading():
            return tfpkg_loader.load(spec)
    except tfpkg_loader.LoadError as error:
        raise _ours(error) from None


def import_extension() -> ModuleType:
    """Return the compiled extension, even when tfpkg is imported from a zip."""
    try:
        return tfpkg_loader.import_extension("tfpkg._native._ffi", PREFIX)
    except tfpkg_loader.LoadError as error:
        raise _ours(error) from None


def _ours(error: tfpkg_loader.LoadError) -> LibraryLoadError:
    ours = LibraryLoadError(str(error))
    vars(ours).update(attempts=error.attempts)  # For `tfpkg doctor`.
    return ours
