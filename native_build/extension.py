"""The project's abi3 extension, compiled by its own script for the host or, with zig, another."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

from native_build import relink, verify
from native_build.foreign import python_prefix
from native_build.pins import Extension
from native_build.platforms import NAMES, Platform
from native_build.project import Project
from native_build.tools import BuildError, log


def file_path(extension: Extension, target: Platform) -> str:
    """The extension's place in the project."""
    return extension.path + (".pyd" if target.os == "windows" else ".abi3.so")


def compile_into(folder: Path, project: Project, extension: Extension, target: Platform) -> Path:
    """Compile, strip and check the extension."""
    log(f"Compiling the extension for {target}")
    relink.require_tools(target)
    path = folder / Path(file_path(extension, target)).name
    build = runpy.run_path(str(project.root / extension.script))["build"]
    if target.is_host:
        build(path, project.include_dir)
    else:
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", NAMES[str(target)].zig]
        flags = _cross_flags(target, extension.python)
        build(path, project.include_dir, compiler=compiler, extra_args=flags)
    relink.strip(path, target)
    relink.relink(path, (), target)  # A Python's link flags often name its own library folder.
    verify.check_binary(path, target)
    return path


def check_headers(project: Project, function: str, tree: Path) -> None:
    """Have the script compile its declarations against the headers in a source tree."""
    if not project.pins.extension:
        raise BuildError("`header_check` needs an [extension], whose script has the function")
    log(f"Checking the declarations against the headers in {tree}")
    runpy.run_path(str(project.root / project.pins.extension.script))[function]([tree])


def _cross_flags(target: Platform, python: str) -> list[str]:
    prefix = python_prefix(target, python)
    if target.os == "windows":
        return [f"-I{prefix / 'include'}", str(prefix / "libs" / "python3.lib"), "-s"]
    flags = [f"-I{prefix / 'include' / f'python{python}'}"]
    if target.os == "darwin":
        flags += ["-undefined", "dynamic_lookup", "-Wl,-install_name,@rpath/extension"]
    return flags
