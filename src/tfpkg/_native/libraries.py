"""Loads the two libraries, and binds their C APIs."""

import _thread
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import tfpkg_loader
from tfpkg._native import extension, quiet
from tfpkg._native.extension import ffi, lib
from tfpkg._native.specs import SPECS
from tfpkg.errors import InvalidArgumentError, UnimplementedError

_begun: set[str] = set()
_loaded: dict[str, tfpkg_loader.Library] = {}


def native_library(name: str) -> tfpkg_loader.Library:
    """Load `"lite"` or `"tensorflow"`, and return its `path`, `version` and `found_via`.

    Raises:
        LibraryLoadError: No usable library was found. The message lists every attempt.
    """
    if not isinstance(name, str) or name not in SPECS:
        raise InvalidArgumentError(f"the libraries are 'lite' and 'tensorflow', but got {name!r}")
    return load(name)


def load(name: str, before_open: Callable[[], None] | None = None) -> tfpkg_loader.Library:
    """Return one of the libraries, which is loaded once in a process."""
    if name in _loaded:
        return _loaded[name]
    spec = SPECS[name]._replace(required=extension.required_symbols(name), before_open=before_open)
    try:
        with quiet.while_loading():
            library = tfpkg_loader.load(spec)
    except tfpkg_loader.LoadError as error:
        raise extension.load_error(error) from None
    _loaded[name] = library
    if name == "lite" and library.found_via == "bundled":
        lib.tfpkg_drop_clean_pages(ffi.cast("void *", library.address(spec.probe)))
    return library


@contextmanager
def loading_meanwhile(name: str, compiled_modules: Iterable[str] = ()) -> Iterator[None]:
    """Load a library on another thread, while the block does what does not need the library.

    The block starts once the search has found a file to map, since sharing the GIL would make the
    search take several times as long. The block's `compiled_modules` are imported beforehand, since
    their import would wait for the mapping to end. A failure is left for the library's first use.
    """
    searching, running = _thread.allocate_lock(), _thread.allocate_lock()

    def end_search() -> None:
        if searching.locked():
            searching.release()

    def run() -> None:
        with suppress(Exception):
            load(name, end_search)
        end_search()
        running.release()

    if name not in _begun:
        _begun.add(name)
        for module in compiled_modules:
            with suppress(ImportError):
                __import__(module)
        searching.acquire()
        running.acquire()
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:  # No thread can be started.
            run()
    try:
        searching.acquire()
        yield
    finally:
        with running:  # The process must not exit in the middle of the library's initialisers.
            pass


class Api:
    """A library's functions as attributes. Using one that is missing raises, by name."""

    def __init__(self, name: str) -> None:
        self.library = load(name)
        self._missing = set()
        for symbol, entry in extension.symbols(name).items():
            address = self.library.address(symbol)
            entry.slot[0] = ffi.cast("void *", address)
            if not address:
                self._missing.add(symbol)

    def has(self, symbol: str) -> bool:
        """Whether the library exports this optional function."""
        return symbol not in self._missing

    def require(self, symbol: str, feature: str) -> None:
        """Raise unless the library exports the function that `feature` rests on."""
        if symbol in self._missing:
            raise UnimplementedError(
                f"{feature} needs {symbol}, which {self.library.path} (version "
                f"{self.library.version}) does not export; use a newer library, or set "
                "TFPKG_SEARCH=bundled"
            )

    def __getattr__(self, symbol: str) -> Any:
        self.require(symbol, "this call")
        function = self.__dict__[symbol] = getattr(lib, symbol)
        return function


@cache
def tensorflow() -> Api:
    """libtensorflow, loaded at the first call."""
    return Api("tensorflow")


@cache
def lite() -> Api:
    """TensorFlow Lite, loaded at the first call."""
    return Api("lite")
