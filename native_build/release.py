"""The files of a release: the project's wheel, a data wheel for each large library, the sdist."""

from __future__ import annotations

import shutil
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from native_build import extension, manifest, wheels
from native_build.fetch import provide
from native_build.platforms import Platform, running_python
from native_build.project import Project
from native_build.repair import repair
from native_build.tools import BuildError, log, run, scratch_dir


def sdist(project: Project, out_dir: Path) -> Path:
    """Build the sdist."""
    return _hatchling(project, "sdist", out_dir, {})


def main_wheel(project: Project, target: Platform, out_dir: Path) -> Path:
    """Build the wheel with the code and each library that has no data wheel."""
    names = [name for name, library in project.pins.libraries.items() if not library.data_wheel]
    env = {
        project.pins.bundle_variable: ",".join(names) or "none",
        wheels.PLATFORM_VARIABLE: str(target),
    }
    with scratch_dir(project.build_dir) as scratch:
        return finish(project, _hatchling(project, "wheel", scratch, env), out_dir, target)


def data_wheels(
    project: Project, target: Platform, out_dir: Path, pythons: Sequence[str] = ()
) -> list[Path]:
    """Build each data wheel; where one is tied to a Python, for `pythons` or all those pinned."""
    built = []
    for name, library in project.pins.libraries.items():
        if not library.data_wheel:
            continue
        pin = library.pins.get(str(target))
        versions: Sequence[str] = [running_python()]
        if pin and pin.per_python:
            versions = pythons or ["3." + tag.split("-")[0][3:] for tag in pin.wheels]
        for python in versions:
            provide(project, name, target, python)
            with scratch_dir(project.build_dir) as scratch:
                wheel = _pack_data(
                    project, library.data_wheel, project.folder(name, target), scratch, target
                )
                built.append(finish(project, wheel, out_dir, target))
    return built


def finish(project: Project, wheel: Path, out_dir: Path, target: Platform) -> Path:
    """Repair and audit a wheel. One that fails is not left in `out_dir`."""
    wheel = repair(project, wheel, out_dir, target)
    try:
        _audit_extension(project, wheel, target)
        _check_size(project, wheel, target)
        check_metadata(wheel)
    except BuildError:
        wheel.unlink()
        raise
    log(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB")
    return wheel


def check_metadata(path: Path) -> None:
    """Refuse a file that PyPI would refuse or render badly."""
    run(sys.executable, "-m", "twine", "check", "--strict", path, capture=True)


def _hatchling(project: Project, kind: str, out_dir: Path, env: dict[str, str]) -> Path:
    with scratch_dir(project.build_dir) as scratch:
        command = ["hatchling", "build", "--target", kind, "--directory", str(scratch)]
        run(sys.executable, "-m", *command, cwd=project.root, env=env)
        (built,) = scratch.iterdir()
        out_dir.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(built, out_dir / built.name))


def _pack_data(project: Project, name: str, folder: Path, scratch: Path, target: Platform) -> Path:
    """An unrepaired wheel of one staged folder, as a top-level package named like the wheel."""
    core, version, package = project.metadata.core, project.metadata.version, name.replace("-", "_")
    tag = wheels.tag(manifest.read(folder)["requires"], target)
    summary = f"A native library for {core.name} {version}. It holds no code."
    headers = {
        "METADATA": {
            "Metadata-Version": "2.4",
            "Name": name,
            "Version": version,
            "Summary": summary,
            "License-Expression": core.license_expression,
            "Requires-Python": core.requires_python,
            "Description-Content-Type": "text/plain",
        },
        "WHEEL": {
            "Wheel-Version": "1.0",
            "Generator": "native_build",
            "Root-Is-Purelib": "false",
            "Tag": tag,
        },
    }
    files = {f"{package}/{target}/{file}": path for file, path in wheels.contents(folder).items()}
    files[f"{package}/__init__.py"] = folder.parent / "__init__.py"
    for file, fields in headers.items():
        text = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
        (scratch / file).write_bytes(
            (f"{text}\n{summary}\n" if file == "METADATA" else text).encode()
        )
        files[f"{package}-{version}.dist-info/{file}"] = scratch / file
    wheel = scratch / f"{package}-{version}-{tag}.whl"
    wheels.pack(files, wheel, compress=False)
    return wheel


def _audit_extension(project: Project, wheel: Path, target: Platform) -> None:
    """Runs abi3audit on the extension alone: it would take each library for one too."""
    module = project.pins.extension
    if not module:
        return
    name = Path(extension.file_path(module, target)).name
    with zipfile.ZipFile(wheel) as archive, scratch_dir(project.build_dir) as scratch:
        for member in archive.namelist():
            if member.endswith(f"/{name}"):
                command = ["abi3audit", "--strict", f"--assume-minimum-abi3={module.python}"]
                run(*command, archive.extract(member, scratch), capture=True)


def _check_size(project: Project, wheel: Path, target: Platform) -> None:
    name = wheel.name.split("-")[0].replace("_", "-")
    limit = project.pins.size_limits.get(name, {}).get(str(target))
    if limit and wheel.stat().st_size > limit * 10**6:
        raise BuildError(
            f"{wheel.name} is {wheel.stat().st_size / 1e6:.1f} MB; the limit is {limit}"
        )
