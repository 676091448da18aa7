"""Move the pins of one package to another of its versions."""

from __future__ import annotations

import dataclasses
from typing import Any

import tomlkit

from native_build import manifest, pins, relink
from native_build.download import download
from native_build.fetch import delivery_of
from native_build.platforms import Platform
from native_build.project import Project
from native_build.stage import UNKNOWN_VERSION, stage
from native_build.tools import BuildError, log, scratch_dir


def move_pin(
    project: Project, name: str, package: str, version: str, only: Platform | None = None
) -> None:
    """Rewrite the pins file, but only once every new wheel has passed staging."""
    chosen = {
        Platform.parse(key): pin
        for key, pin in project.library(name).pins.items()
        if pin.package == package and (not only or key == str(only))
    }
    if not chosen:
        raise BuildError(f"no pin of {name}{f' for {only}' if only else ''} comes from {package}")
    for target in chosen:
        relink.require_tools(target)
    path = project.root / pins.FILE_NAME
    document: Any = tomlkit.parse(path.read_text("utf-8-sig"))
    reported = None  # The host goes first, since only its library can say its version.
    for target in sorted(chosen, key=lambda target: not target.is_host):
        old = chosen[target]
        hashes = {tag: download(f"{package}=={version}", tag).stem for tag in old.wheels}
        new = dataclasses.replace(old, package_version=version, wheels=hashes)
        reported = _trial(project, name, target, new) or reported
        table = document["libraries"][name]["pins"][str(target)]
        table["package_version"] = version
        table["wheels"].update(hashes)
        if reported or old.version == old.package_version:
            table["version"] = reported or version
        else:
            log(f"Check by hand that `version` of {name} for {target} is still {old.version}")
    path.write_text(tomlkit.dumps(document), "utf-8", newline="\n")


def _trial(project: Project, name: str, target: Platform, pin: pins.Pin) -> str | None:
    """Stage each wheel aside. Returns the library's own version, if it can be asked."""
    with scratch_dir(project.build_dir) as scratch:
        for tag in pin.wheels:
            delivery = dataclasses.replace(delivery_of(project, name, pin, tag), version=None)
            stage(project, name, target, delivery, scratch / "trial")
        version: str = manifest.read(scratch / "trial")["version"]
    return None if version == UNKNOWN_VERSION else version
