"""How to drive CMake and Bazel."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from native_build.platforms import Platform
from native_build.tools import BuildError, run


@dataclass(frozen=True)
class Job:
    """One run of a build system."""

    project: Path
    work: Path
    target: Platform
    targets: Sequence[str]
    options: Sequence[str]
    exports: Sequence[str]


class System(NamedTuple):
    """A build system: the program to have, and a function that returns the output folder."""

    program: str
    build: Callable[[Job], Path]


def compilers(target: Platform) -> dict[str, str]:
    """The C and C++ compilers that a build will use. On Windows the build system finds its own."""
    if target.os == "windows":
        return {}
    if target.os == "linux" and not target.is_host:
        defaults = f"{target.arch}-linux-gnu-gcc", f"{target.arch}-linux-gnu-g++"
    else:
        defaults = "cc", "c++"
    return {
        name: os.environ.get(name) or default
        for name, default in zip(("CC", "CXX"), defaults, strict=True)
    }


def _cmake(job: Job) -> Path:
    job.work.mkdir(parents=True, exist_ok=True)
    options = ["-DCMAKE_BUILD_TYPE=Release", *_cmake_target(job.target), *job.options]
    if job.exports:
        options.append(f"-DCMAKE_SHARED_LINKER_FLAGS_RELEASE={_export_flags(job)}")
    run("cmake", "-S", job.project, "-B", job.work, *options, env=compilers(job.target))
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
    targets = ["--target", *job.targets] if job.targets else []
    run("cmake", "--build", job.work, "--config", "Release", "--parallel", jobs, *targets)
    return job.work


def _cmake_target(target: Platform) -> list[str]:
    if target.is_host:
        return []
    arch = target.arch.replace("aarch64", "arm64") if target.os == "darwin" else target.arch
    options = [f"-DCMAKE_SYSTEM_NAME={target.os.capitalize()}", f"-DCMAKE_SYSTEM_PROCESSOR={arch}"]
    return [*options, f"-DCMAKE_OSX_ARCHITECTURES={arch}"] if target.os == "darwin" else options


def _export_flags(job: Job) -> str:
    """Linker flags that pull symbols out of static libraries and add them to upstream's exports."""
    if job.target.os == "windows":
        return " ".join(["/INCREMENTAL:NO", *(f"/EXPORT:{name}" for name in job.exports)])
    if job.target.os == "darwin":
        return " ".join(f"-Wl,-u,_{name},-exported_symbol,_{name}" for name in job.exports)
    script = job.work / "exports.lds"
    script.write_text(f"ADDED {{ global: {'; '.join(job.exports)}; }};\n")
    pulled = (f"-Wl,-u,{name}" for name in job.exports)
    return " ".join([*pulled, f'"-Wl,--version-script={script}"'])


def _bazel(job: Job) -> Path:
    if job.exports:
        raise BuildError("`exports` works only with CMake")
    # --batch leaves no server running, and this prefix leaves no symlinks in the source tree.
    bazel = partial(run, "bazel", "--batch", cwd=job.project)
    options = ["--symlink_prefix=/", "--compilation_mode=opt", *job.options]
    bazel("build", *options, "--", *job.targets)
    return Path(bazel("info", *options, "bazel-bin", capture=True).strip())


SYSTEMS = {"cmake": System("cmake", _cmake), "bazel": System("bazel", _bazel)}
