"""Stage a library that upstream's own build makes, from a pinned commit or a given tree."""

from __future__ import annotations

import hashlib
import shlex
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from native_build import extension, relink
from native_build.build_systems import SYSTEMS, Job, compilers
from native_build.pins import Build, BuildTarget, Git
from native_build.platforms import Platform
from native_build.project import Project
from native_build.stage import Delivery, stage
from native_build.tools import BuildError, cache_dir, log, replacing, require, run

_HISTORY = 100  # Commits fetched behind a ref, among which the pinned one must be.


def build(
    project: Project,
    name: str,
    target: Platform,
    tree: Path | None = None,
    options: Sequence[str] = (),
) -> None:
    """Build a library, passing `options` to its build system, and stage it."""
    recipe, variant = _recipe(project, name, target)
    _require_tools(f"building {name}", recipe, target, needs_git=not (tree or recipe.path))
    version = None if tree else recipe.version
    tree, source = _source_tree(project, recipe, tree)
    if not (tree / recipe.directory).is_dir():
        raise BuildError(f"{tree} is not the source of {name}: it has no {recipe.directory}")
    if recipe.header_check and target.is_host:
        extension.check_headers(project, recipe.header_check, tree)

    options = [*recipe.options, *variant.options, *options]
    exports = [*recipe.exports, *variant.exports]
    # CMake remembers options, so each set gets a folder of its own.
    key = hashlib.sha256(repr((tree, options, compilers(target))).encode()).hexdigest()[:8]
    work = project.build_dir / f"{name}-{target}-{key}"
    log(f"Building {name} for {target}")
    job = Job(tree / recipe.directory, work, target, variant.targets, options, exports)
    collect = partial(_collect, SYSTEMS[recipe.system].build(job), recipe, variant)
    order = list(variant.files.values())
    stage(project, name, target, Delivery(collect, order, version, source, variant.cpu, exports))


def checkout(git: Git) -> Path:
    """The pinned commit's tree, from the cache if it is there."""
    tree = cache_dir() / "sources" / git.revision
    if not tree.is_dir():
        log(f"Fetching {git.ref} from {git.url}")
        with replacing(tree, cache_dir()) as folder:
            command = partial(run, "git", "-c", "core.longpaths=true", cwd=folder)
            command("init", "--quiet")
            command("fetch", f"--depth={_HISTORY}", "--no-tags", git.url, git.ref)
            commits = command("rev-list", "FETCH_HEAD", capture=True).split()
            commit = next((commit for commit in commits if commit.startswith(git.revision)), None)
            if not commit:
                raise BuildError(f"{git.ref} at {git.url} does not lead to {git.revision}")
            command("checkout", "--quiet", "--detach", commit)
    return tree


def _recipe(project: Project, name: str, target: Platform) -> tuple[Build, BuildTarget]:
    recipe = project.library(name).build
    variant = recipe and (recipe.on.get(str(target)) or recipe.on.get(target.os))
    if not recipe or not variant:
        raise BuildError(f"the pins do not say how to build {name} for {target}")
    if recipe.system not in SYSTEMS:
        raise BuildError(f"no build system {recipe.system!r}; choose from {', '.join(SYSTEMS)}")
    if target.os != Platform.host().os:
        raise BuildError(f"{name} for {target} can be built only on {target.os}")
    return recipe, variant


def _require_tools(purpose: str, recipe: Build, target: Platform, *, needs_git: bool) -> None:
    programs = [shlex.split(command)[0] for command in compilers(target).values()]
    require(purpose, SYSTEMS[recipe.system].program, *programs, *(["git"] if needs_git else []))
    relink.require_tools(target)


def _source_tree(project: Project, recipe: Build, tree: Path | None) -> tuple[Path, dict[str, str]]:
    source = {"kind": "build", "system": recipe.system}
    if tree:
        return tree.resolve(), source
    if recipe.path:
        return project.root / recipe.path, {**source, "path": recipe.path}
    if not recipe.git:
        raise BuildError("the pins give neither `git` nor `path`; name a tree with --source")
    return checkout(recipe.git), {**source, "url": recipe.git.url, "revision": recipe.git.revision}


def _collect(output: Path, recipe: Build, variant: BuildTarget, folder: Path) -> None:
    for pattern, name in variant.files.items():
        matches = sorted(output.glob(pattern))
        if len(matches) != 1:
            raise BuildError(f"the build made {len(matches)} files like {output / pattern}, not 1")
        shutil.copyfile(matches[0], folder / name)
    notices = [path for pattern in recipe.notices for path in sorted(output.glob(pattern))]
    texts = [
        f"==== {path.relative_to(output).as_posix()} ====\n\n".encode() + path.read_bytes()
        for path in notices
        if path.is_file()
    ]
    if texts:
        (folder / "THIRD_PARTY_NOTICES.txt").write_bytes(b"\n".join(texts))
