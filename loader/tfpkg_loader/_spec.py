"""What a project declares about the library that it needs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Package(NamedTuple):
    """Someone else's Python package that carries the library. It is never imported.

    Attributes:
        module: Its top-level import name.
        distributions: The names it is installed under, as `.dist-info` folders spell them.
        files: The library's path inside the package, for each OS.
        cpu: The processor features that its builds need, for each architecture.
    """

    module: str
    distributions: Sequence[str]
    files: Mapping[str, str]
    cpu: Mapping[str, Sequence[str]] = {}


class Spec(NamedTuple):
    """A shared library, and the places it may come from.

    Attributes:
        name: A short name. The override variable is `<prefix>_<NAME>_LIBRARY`.
        prefix: The start of every environment variable's name, such as `MYAPP`.
        stems: Its usual file names, without `lib` or a suffix, best first.
        probe: A symbol that this library exports and no other does.
        resources: Python packages that may bundle it in `<os>-<arch>/`, best first.
        required: Further symbols without which a copy is of no use.
        features: Optional symbols by the name of what they give. A copy that the search turns up
            without one is used, with a warning.
        companions: Stems of the libraries that, where they lie beside it, are loaded before it.
        abi: The major version in its SONAME, if it has one.
        version_symbol: A `const char *(void)` function that returns its version.
        oldest: The oldest version accepted.
        exclusive: Whether two copies in one process would clash.
        packages: Other Python packages to look in, before the system's folders.
        release: The release of the project that a bundle must have been staged by.
        advice: What to tell a user who has no copy at all.
        on_open: Called after each file is mapped, before the next, with a function that gives a
            symbol's address (0 if absent). It is not called for a copy that was already loaded.
    """

    name: str
    prefix: str
    stems: Sequence[str]
    probe: str
    resources: Sequence[str] = ()
    required: Sequence[str] = ()
    features: Mapping[str, str] = {}
    companions: Sequence[str] = ()
    abi: str | None = None
    version_symbol: str | None = None
    oldest: str | None = None
    exclusive: bool = False
    packages: Sequence[Package] = ()
    release: str | None = None
    advice: str = ""
    on_open: Callable[[Callable[[str], int]], None] | None = None
