"""Every developer and release task. `nox -l` lists them; `nox` alone runs lint and test."""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "test"]
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = False

PYPROJECT = nox.project.load_toml("pyproject.toml")
BUILD_REQUIRES = PYPROJECT["build-system"]["requires"]
DEPENDENCIES = PYPROJECT["project"]["dependencies"]
PYTHONS = nox.project.python_versions(PYPROJECT)
PYTEST = ("pytest", "--numprocesses=auto", "--dist=loadfile", "--timeout=600")
NATIVE_BUILD = ("python", "-m", "native_build")


def group(*names: str) -> tuple[str, ...]:
    """The requirements of dependency groups."""
    return nox.project.dependency_groups(PYPROJECT, *names)


def output(session: nox.Session, code: str) -> str:
    """What a line of Python prints in the session's environment."""
    return str(session.run("python", "-c", code, silent=True, log=False, stderr=None)).strip()


def cache_dir(session: nox.Session) -> Path:
    """native_build's cache, outside the checkout."""
    return Path(output(session, "from native_build.tools import cache_dir; print(cache_dir())"))


def host(session: nox.Session) -> str:
    """This machine's platform."""
    return output(session, "from native_build.platforms import Platform; print(Platform.host())")


def install_project(session: nox.Session, *requirements: str) -> None:
    """Install the checkout, editable, which stages both libraries and compiles the extension."""
    session.install(*BUILD_REQUIRES, "editables", *DEPENDENCIES, *requirements)
    session.install("--no-build-isolation", "--no-deps", "-e", ".", env={"TFPKG_BUNDLE": "all"})


def oracle(session: nox.Session) -> str:
    """The Python of a cached environment with Google's packages, which the product never sees."""
    if given := os.environ.get("TFPKG_TEST_ORACLE"):
        return given
    requirements = group("oracle")
    key = hashlib.sha256(repr((requirements, sys.base_prefix)).encode()).hexdigest()[:8]
    folder = cache_dir(session) / f"oracle-{key}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "complete").exists():
        session.run(sys.executable, "-m", "venv", "--clear", folder, external=True)
        session.run(python, "-m", "pip", "install", *requirements, external=True, silent=True)
        (folder / "complete").touch()
    return str(python)


@nox.session
@nox.parametrize(
    ("python", "oldest"),
    [
        nox.param(PYTHONS[0], True, id="oldest"),
        *(nox.param(python, False, id=python) for python in PYTHONS),
    ],
)
def test(session: nox.Session, oldest: bool) -> None:
    """Run the suite: with the oldest dependencies allowed, and the newest on each Python."""
    floors = [need.replace(">=", "==") + ".*" for need in DEPENDENCIES] if oldest else []
    install_project(session, *floors, *group("test", "integration"))
    without = "oracle" in os.environ.get("TFPKG_TEST_MAY_SKIP", "").split(",")
    env = {} if without else {"TFPKG_TEST_ORACLE": oracle(session)}
    # The build's tools need newer packages than the product does.
    left_out = ["--ignore=tests/build"] if oldest else []
    session.run(*PYTEST, *left_out, *session.posargs, env=env)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types, import layers, the workflows and cibuildwheel's settings."""
    session.install(*BUILD_REQUIRES, *DEPENDENCIES, "tomlkit", *group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-logo", env={"PYTHONPATH": os.pathsep.join(["src", "loader"])})
    session.run(actionlint(session), external=True)
    session.run("zizmor", "--offline", "--persona=pedantic", "--quiet", ".github")
    for system in ("linux", "macos", "windows"):
        session.run("cibuildwheel", "--print-build-identifiers", f"--platform={system}")


def actionlint(session: nox.Session) -> str:
    """The installed actionlint, else conda-forge's: its makers publish none on PyPI."""
    prefix = session.cache_dir / "actionlint"
    found = shutil.which("actionlint") or shutil.which("actionlint", path=prefix / "bin")
    if found:
        return found
    if not shutil.which("micromamba"):
        session.error("lint needs actionlint on PATH, or micromamba to install it")
    create = ("create", "--yes", "--quiet", "--prefix", prefix.resolve(), "-c", "conda-forge")
    session.run("micromamba", *create, "actionlint", external=True)
    return str(prefix / "bin" / "actionlint")


@nox.session
def fetch(session: nox.Session) -> None:
    """Stage the pinned libraries: [LIBRARY...] [--platform OS-ARCH]."""
    session.install(*BUILD_REQUIRES)
    session.run(*NATIVE_BUILD, "fetch", *session.posargs)


@nox.session
def build(session: nox.Session) -> None:
    """Build from source: lite|tensorflow [--source DIR] [--platform OS-ARCH] [OPTION...]."""
    session.install(*BUILD_REQUIRES)
    session.run(*NATIVE_BUILD, "build", *session.posargs)


@nox.session
def pin(session: nox.Session) -> None:
    """Move pins, if the new wheels pass staging: LIBRARY PACKAGE==VERSION [--platform OS-ARCH]."""
    session.install(*BUILD_REQUIRES, "tomlkit")
    session.run(*NATIVE_BUILD, "pin", *session.posargs)


@nox.session
def wheel(session: nox.Session) -> None:
    """Write the wheels and the sdist to dist/: [--platform OS-ARCH] [--only sdist|main|data]."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--platform")
    parser.add_argument("--only")
    parser.add_argument("--out", default="dist")
    args, _ = parser.parse_known_args(session.posargs)
    session.install(*BUILD_REQUIRES, *group("release"))
    is_host = args.platform in (None, host(session))
    if not is_host:
        session.install(*group("cross"))
    session.run(*NATIVE_BUILD, "wheel", *session.posargs)
    if is_host and not args.only:
        session.run("python", "tests/tools/try_install.py", "wheel", "--dist", args.out)


@nox.session
def test_install(session: nox.Session) -> None:
    """Install in clean environments and run the examples: [wheel] [sdist] [git] [editable]."""
    session.install(*BUILD_REQUIRES)
    session.run("python", "tests/tools/try_install.py", *session.posargs)


@nox.session
def test_aarch64(session: nox.Session) -> None:
    """Test the Arm Linux wheels under qemu: [--dist DIR] [--cpu NAME] [pytest's arguments]."""
    emulate(session, "linux-aarch64")


@nox.session
def test_windows(session: nox.Session) -> None:
    """Test the Windows wheels under wine: [--dist DIR] [pytest's arguments]."""
    emulate(session, "windows-x86_64")


def emulate(session: nox.Session, platform: str) -> None:
    """Cross-build a platform's wheels, unless they are given, and run the suite on them."""
    session.install(*BUILD_REQUIRES, *group("release", "cross"))
    script = ("python", "tests/tools/emulate.py", platform)
    session.run(*script, *session.posargs, env={"PYTHONPATH": str(Path.cwd())})


@nox.session
def debian_lite(session: nox.Session) -> None:
    """Build Lite from Debian's source, with no other download, and test a wheel of it."""
    session.install(*BUILD_REQUIRES, *DEPENDENCIES, *group("release", "test"))
    sources, out = cache_dir(session) / "debian-lite", Path("build/debian-lite")
    session.run("python", "tests/tools/debian_lite.py", sources)
    options = ("--source", sources / "tensorflow", f"-C{sources / 'offline.cmake'}")
    shutil.rmtree(out, ignore_errors=True)
    try:
        session.run(*NATIVE_BUILD, "build", "lite", *options)
        session.run(*NATIVE_BUILD, "wheel", "--only=main", "--out", out)
    finally:
        session.run(*NATIVE_BUILD, "fetch")
    session.install("--force-reinstall", "--no-deps", *map(str, out.glob("*.whl")))
    env = {
        "TFPKG_TEST_MAY_SKIP": "models,platform,oracle,feature",
        "TFPKG_TENSORFLOW_LIBRARY": str(
            next(Path.cwd().glob(f"src/**/{host(session)}/libtensorflow_cc.so.2"))
        ),
    }
    session.run(*PYTEST, *(session.posargs or ["tests/lite", "tests/model"]), env=env)


@nox.session
def cibuildwheel(session: nox.Session) -> None:
    """Build and test this platform's release wheel. dist/ must hold its data wheel."""
    session.install(*group("cibuildwheel"))
    session.run("cibuildwheel", "--output-dir=dist", *session.posargs)


@nox.session
def release_lite(session: nox.Session) -> None:
    """Stage Lite as a release does: built, unless TFPKG_RELEASE_FETCHED names this platform."""
    session.install(*BUILD_REQUIRES)
    fetched = os.environ.get("TFPKG_RELEASE_FETCHED", "").replace(",", " ").split()
    if unknown := set(fetched) - set(
        nox.project.load_toml("pins.toml")["libraries"]["lite"]["pins"]
    ):
        session.error(f"there is no Lite to fetch for {', '.join(unknown)}")
    session.run(*NATIVE_BUILD, "fetch" if host(session) in fetched else "build", "lite")


@nox.session
def repair(session: nox.Session) -> None:
    """Repair and audit a wheel for cibuildwheel: WHEEL OUT_DIR."""
    session.install(*BUILD_REQUIRES, *group("release"))
    session.run(*NATIVE_BUILD, "repair", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Run the benchmarks against Google's packages."""
    install_project(session, "matplotlib")
    session.run("python", "-m", "benchmarks", "--peer", oracle(session), *session.posargs)


@nox.session
def soak(session: nox.Session) -> None:
    """Run models for a long time and watch for leaks."""
    install_project(session, *group("test"))
    session.run("python", "tests/production/soak.py", *session.posargs)


@nox.session
def asan(session: nox.Session) -> None:
    """Run the engines' tests with the extension under gcc's AddressSanitizer."""
    install_project(session, *group("test"))
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # Without the second, C++ cannot throw.
    ]
    env = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python and TensorFlow keep memory until exit.
        "PYTHONMALLOC": "malloc",
        "TFPKG_TEST_ORACLE": None,
        "TFPKG_TEST_MAY_SKIP": "models,platform,oracle",
    }
    session.run("python", "cffi_build.py", "-fsanitize=address", "-fno-omit-frame-pointer", "-g")
    try:
        session.run(
            *PYTEST, *(session.posargs or ["tests/lite", "tests/tf", "tests/model"]), env=env
        )
    finally:
        session.run("python", "cffi_build.py")


@nox.session
def fixtures(session: nox.Session) -> None:
    """Remake the test models and the example with Google's packages."""
    session.install(*group("oracle"), "pillow", "scikit-learn")
    for script in [*sorted(Path("tests/fixtures").glob("make_*.py")), Path("examples/train.py")]:
        session.run("python", script)
