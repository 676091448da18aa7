"""Importing a compiled extension module from a zip, which Python itself cannot do."""

import importlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

from ._load import lock
from ._platform import HOST
from ._results import LoadError, UnusableError
from ._settings import Settings
from ._system import package_folder


def import_extension(name: str, prefix: str) -> ModuleType:
    """Import a package's extension module, extracting it first if the package is in a zip.

    Args:
        name: The module's full name.
        prefix: As in `Spec`; its variables say where to extract.

    Raises:
        LoadError: The module is absent, or cannot be extracted or loaded.
    """
    try:
        if os.path.isdir(package_folder(name.rpartition(".")[0])):
            return importlib.import_module(name)
        with lock:
            return sys.modules.get(name) or _import_extracted(name, Settings(prefix))
    except (ImportError, UnusableError) as error:
        raise LoadError(f"cannot load the extension module {name} for {HOST}: {error}") from error


def _import_extracted(name: str, settings: Settings) -> ModuleType:
    import hashlib
    from importlib.resources import files

    from ._extract import extract

    package, _, stem = name.rpartition(".")
    folder = files(package)
    choices = (folder / (stem + suffix) for suffix in EXTENSION_SUFFIXES)
    file = next((choice for choice in choices if choice.is_file()), None)
    if file is None:
        return importlib.import_module(name)  # Another importer may know it, or will say why not.
    data = file.read_bytes()
    target = extract(folder, {file.name: (len(data), hashlib.sha256(data).hexdigest())}, settings)
    spec = spec_from_file_location(name, os.path.join(target, file.name))
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules[name] = module
    return module
