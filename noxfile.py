"""Every developer and release task. `nox -l` lists them; `nox` alone runs lint and test."""

from __future__ import annotations

import argparse
import hashlib
import os
import shlex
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
PYTEST = ("pytest", "--numprocesses=auto", "--dist=loadfile")
NATIVE_BUILD = ("python", "-m", "native_build")
# Google's DLL is as small as a build would be, and runs on as many processors.
FETCHED_IN_RELEASES = "windows-x86_64"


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


def tool(session: nox.Session, script: str, *arguments: str | Path) -> None:
    """Run a script of tests/tools, which may import native_build."""
    session.run(
        "python", f"tests/tools/{script}.py", *arguments, env={"PYTHONPATH": str(Path.cwd())}
    )


def conda_prefix(session: nox.Session, *packages: str) -> Path | None:
    """A kept environment of conda-forge's packages; None if there is nothing to install it with."""
    prefix = (session.cache_dir / packages[0]).resolve()
    if not (prefix / "complete").exists():
        if not (installer := shutil.which("micromamba") or shutil.which("conda")):
            return None
        shutil.rmtree(prefix, ignore_errors=True)
        create = ("create", "--yes", "--quiet", "--prefix", prefix, "--override-channels")
        session.run(installer, *create, "-c", "conda-forge", *packages, external=True)
        (prefix / "complete").touch()
    return prefix


def conda_program(session: nox.Session, name: str) -> str:
    """A program, from conda-forge unless it is installed. The session's children find it too."""
    if installed := shutil.which(name):
        return installed
    if not (prefix := conda_prefix(session, name)):
        session.error(f"{name} is not on PATH, nor is micromamba or conda to install it")
    session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(prefix / "bin")])
    return str(prefix / "bin" / name)


def software_gpu(session: nox.Session) -> dict[str, str]:
    """The variables that select Mesa's software Vulkan driver. Debian 12's own is too old."""
    if host(session) != "linux-x86_64" or "VK_DRIVER_FILES" in os.environ:
        return {}
    if not (prefix := conda_prefix(session, "mesa-lavapipe", "libvulkan-loader")):
        return {}
    folder = prefix / "loader"  # So that conda's other libraries replace none of the system's.
    folder.mkdir(exist_ok=True)
    shutil.copy(prefix / "lib" / "libvulkan.so.1", folder)
    folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(folder)])
    driver = prefix / "share" / "vulkan" / "icd.d" / "lvp_icd.x86_64.json"
    return {"LD_LIBRARY_PATH": os.pathsep.join(folders), "VK_DRIVER_FILES": str(driver)}


def install_project(session: nox.Session, *requirements: str) -> None:
    """Install the checkout, editable, which stages both libraries and compiles the extension."""
    session.install(*BUILD_REQUIRES, "editables", *DEPENDENCIES, *requirements)
    session.install("--no-build-isolation", "--no-deps", "-e", ".", env={"TFPKG_BUNDLE": "all"})


def oracle(session: nox.Session) -> str:
    """The Python of a cached environment with Google's packages, which the product never sees."""
    if given := os.environ.get("TFPKG_TEST_ORACLE"):
        return given
    requirements = group("oracle"), ("--no-deps", *group("keras2"))
    key = hashlib.sha256(repr((requirements, sys.base_prefix)).encode()).hexdigest()[:8]
    folder = cache_dir(session) / f"oracle-{key}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "complete").exists():
        session.run(sys.executable, "-m", "venv", "--clear", folder, external=True)
        for each in requirements:
            session.run(python, "-m", "pip", "install", *each, external=True, silent=True)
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
    """Run the suite, with the oldest dependencies and the newest. `-- -m ""` adds slow tests."""
    floors = [need.replace(">=", "==") + ".*" for need in DEPENDENCIES] if oldest else []
    install_project(session, *floors, *group("test", "integration"))
    without = "oracle" in os.environ.get("TFPKG_TEST_MAY_SKIP", "").split(",")
    env = {} if without else {"TFPKG_TEST_ORACLE": oracle(session), **software_gpu(session)}
    # The build's tools need newer packages than the product does.
    left_out = ["--ignore=tests/build"] if oldest else []
    session.run(*PYTEST, "-m", "not slow", *left_out, *session.posargs, env=env)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types, import layers, the workflows and cibuildwheel's settings."""
    session.install(*BUILD_REQUIRES, *DEPENDENCIES, "tomlkit", *group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-logo", env={"PYTHONPATH": os.pathsep.join(["src", "loader"])})
    session.run(conda_program(session, "actionlint"), external=True)  # PyPI has only strangers'.
    session.run("zizmor", "--offline", "--persona=pedantic", "--quiet", ".github")
    for system in ("linux", "macos", "windows"):
        session.run("cibuildwheel", "--print-build-identifiers", f"--platform={system}")


@nox.session
def fetch(session: nox.Session) -> None:
    """Stage the pinned libraries: [LIBRARY...] [--platform OS-ARCH]."""
    session.install(*BUILD_REQUIRES)
    session.run(*NATIVE_BUILD, "fetch", *session.posargs)


@nox.session
def download(session: nox.Session) -> None:
    """Put in wheelhouse/ all that an install from source downloads on a machine like this."""
    session.install(*BUILD_REQUIRES)
    pip = ("python", "-m", "pip", "download", "--quiet", "--dest=wheelhouse")
    session.run(*pip, *BUILD_REQUIRES, *DEPENDENCIES, "editables")
    pins, platform = nox.project.load_toml("pins.toml"), host(session)
    libraries, interface = pins["libraries"], pins["interface"]
    wanted = [each["pins"][platform] for each in libraries.values() if platform in each["pins"]]
    headers = libraries[interface["library"]]["pins"]
    reference = headers[interface["platform"]]
    if headers.get(platform, {}).get("package_version") != reference["package_version"]:
        wanted.append(reference)
    for pin in wanted:
        # Most pins name the wheel for the oldest Python, whichever Python builds.
        python = [] if pin.get("per_python") else [f"--python-version={PYTHONS[0]}"]
        tag = next(iter(pin["wheels"])).split("-")[2]
        requirement = f"{pin['package']}=={pin['package_version']}"
        session.run(*pip, "--no-deps", f"--platform={tag}", *python, requirement)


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
    """Write a release's files to dist/: [--platform OS-ARCH] [--only main|data|sdist|source]."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--platform", action="append", default=[])
    parser.add_argument("--only")
    parser.add_argument("--out", default="dist")
    args, others = parser.parse_known_args(session.posargs)
    session.install(*BUILD_REQUIRES, *group("release"))
    is_host = set(args.platform) <= {host(session)}
    if not is_host:
        session.install(*group("cross"))
    others += [f"--platform={name}" for name in args.platform]
    if args.only:  # `source` is what is the same on every platform: the sdist and tfpkg-build.
        others.append(f"--only={'sdist' if args.only == 'source' else args.only}")
    session.run(*NATIVE_BUILD, "wheel", f"--out={args.out}", *others)
    if args.only in (None, "source"):
        options = ("--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", args.out)
        session.run("python", "-m", "pip", "wheel", *options, "./native_build")
    if is_host and not args.only:
        tool(session, "try_install", "wheel", "--dist", args.out)


@nox.session
def test_install(session: nox.Session) -> None:
    """Install each way that a user might, and run the examples: [WAY...] [--dist DIR]."""
    session.install(*BUILD_REQUIRES, "uv")
    tool(session, "try_install", *session.posargs)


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
    session.install(*BUILD_REQUIRES, *group("release", "cross"), "uv")
    conda_program(session, "micromamba")
    tool(session, "emulate", platform, *session.posargs)


@nox.session
def debian_lite(session: nox.Session) -> None:
    """Build Lite from Debian's source, with no other download, and test a wheel of it."""
    session.install(*BUILD_REQUIRES, *DEPENDENCIES, *group("release", "test"))
    sources, out = cache_dir(session) / "debian-lite", Path("build/debian-lite")
    tool(session, "debian_lite", sources)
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
    session.run(*PYTEST, *(session.posargs or ["tests/lite", "tests/runtime"]), env=env)


@nox.session
def cibuildwheel(session: nox.Session) -> None:
    """Build and test this platform's release wheel. dist/ must hold its data wheel."""
    session.install(*group("cibuildwheel"))
    session.run("cibuildwheel", "--output-dir=dist", *session.posargs)


@nox.session
def release_lite(session: nox.Session) -> None:
    """Stage Lite as a release does: built, unless TFPKG_RELEASE_FETCHED names this platform."""
    session.install(*BUILD_REQUIRES)
    named = os.environ.get("TFPKG_RELEASE_FETCHED") or FETCHED_IN_RELEASES
    fetched = set(named.replace(",", " ").split()) - {"none"}
    if unknown := fetched - set(nox.project.load_toml("pins.toml")["libraries"]["lite"]["pins"]):
        session.error(f"there is no Lite to fetch for {', '.join(sorted(unknown))}")
    if host(session) in fetched:
        session.run(*NATIVE_BUILD, "fetch", "lite")
    else:
        options = shlex.split(os.environ.get("TFPKG_RELEASE_BUILD", ""))
        session.run(*NATIVE_BUILD, "build", "lite", *options)


@nox.session
def repair(session: nox.Session) -> None:
    """Repair and audit a wheel for cibuildwheel: WHEEL OUT_DIR."""
    session.install(*BUILD_REQUIRES, *group("release"))
    session.run(*NATIVE_BUILD, "repair", *session.posargs)


@nox.session
def rehearse(session: nox.Session) -> None:
    """Run a Linux release's steps without Docker: [--source DIR [OPTION...]]."""
    session.install(*BUILD_REQUIRES, "cmake", "nox")
    tool(session, "rehearse", *session.posargs)


@nox.session
def check_release(session: nox.Session) -> None:
    """Check that dist/ is a whole release, fit to publish: [--platform OS-ARCH]."""
    session.install(*BUILD_REQUIRES, "wheel")
    tool(session, "check_release", *session.posargs)


@nox.session(venv_backend="none")
def github_release(session: nox.Session) -> None:
    """Publish dist/ as the GitHub release of TAG, or finish doing so."""
    (tag,) = session.posargs
    query = ["gh", "release", "view", tag, "--json=isDraft", "--jq=.isDraft"]
    is_draft = subprocess.run(query, capture_output=True, text=True).stdout.strip()
    if is_draft == "false":
        session.log(f"{tag} is published already, and keeps its files")
        return
    # The release stays a draft until it has every file.
    if not is_draft:
        session.run("gh", "release", "create", tag, "--draft", "--verify-tag", "--generate-notes")
    session.run("gh", "release", "upload", tag, "--clobber", *sorted(Path("dist").iterdir()))
    session.run("gh", "release", "edit", tag, "--draft=false")


@nox.session
def bench(session: nox.Session) -> None:
    """Run the benchmarks against Google's packages."""
    extras = PYPROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"]["optional-dependencies"]
    install_project(session, *extras["keras"], *extras["tables"])
    session.run("python", "-m", "benchmarks", "--peer", oracle(session), *session.posargs)


@nox.session
def bench_gpu(session: nox.Session) -> None:
    """Time a real GPU against ai-edge-litert's own GPU path, and against the CPU."""
    metadata = PYPROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"]
    install_project(session, *metadata["optional-dependencies"]["gpu"])
    session.run("python", "-m", "benchmarks.gpu", "--peer", oracle(session), *session.posargs)


@nox.session
def soak(session: nox.Session) -> None:
    """Run models for a long time and watch for leaks."""
    install_project(session, *group("test"))
    session.run("python", "tests/stress/soak.py", *session.posargs)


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
        # Python and TensorFlow keep memory until exit, and some tests watch the resident size.
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=32",
        "PYTHONMALLOC": "malloc",
        "TFPKG_TEST_ORACLE": None,
        "TFPKG_TEST_MAY_SKIP": "models,platform,oracle",
    }
    session.run("python", "cffi_build.py", "-fsanitize=address", "-fno-omit-frame-pointer", "-g")
    try:
        session.run(
            *PYTEST, *(session.posargs or ["tests/lite", "tests/tf", "tests/runtime"]), env=env
        )
    finally:
        session.run("python", "cffi_build.py")


@nox.session
def fixtures(session: nox.Session) -> None:
    """Remake the test models and the example with Google's packages."""
    session.install(*group("oracle"), "pillow", "scikit-learn")
    session.install("--no-deps", *group("keras2"))
    for script in [
        *sorted(Path("tests/fixtures/scripts").glob("make_*.py")),
        Path("examples/train.py"),
    ]:
        session.run("python", script)
    session.notify("metadata")


@nox.session
def metadata(session: nox.Session) -> None:
    """Write the fixtures' and the example's metadata with MediaPipe, which needs older packages."""
    session.install("mediapipe==0.10.14")
    session.run("python", "tests/fixtures/scripts/write_metadata.py")
