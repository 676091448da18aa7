"""The command line, run in a project's root: `python -m native_build --help`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from native_build import release, source_build
from native_build.fetch import fetch
from native_build.interface import stage_interface
from native_build.platforms import Platform, running_python
from native_build.project import Project
from native_build.tools import BuildError

Command = Callable[[Project, Platform, argparse.Namespace], None]


def _fetch(project: Project, target: Platform, args: argparse.Namespace) -> None:
    """Stage pinned libraries, in place of any that were built."""
    for name in args.libraries or project.bundled():
        fetch(project, name, target, args.python)
    stage_interface(project, target, args.python)


def _build(project: Project, target: Platform, args: argparse.Namespace) -> None:
    """Build a library and stage it. Other options go to its build system."""
    source_build.build(project, args.library, target, args.source, args.options)


def _wheel(project: Project, target: Platform, args: argparse.Namespace) -> None:
    """Build, repair and audit the files of a release."""
    if args.only in (None, "sdist"):
        release.check_metadata(release.sdist(project, args.out))
    if args.only in (None, "main"):
        release.main_wheel(project, target, args.out)
    if args.only in (None, "data"):
        release.data_wheels(project, target, args.out, args.python)


def _repair(project: Project, target: Platform, args: argparse.Namespace) -> None:
    """Repair and audit a wheel that another front end built."""
    release.finish(project, args.wheel, args.out, target)


def _pin(project: Project, target: Platform, args: argparse.Namespace) -> None:
    """Move the pins of a library that come from one package."""
    from native_build.move_pin import move_pin  # Only this command needs tomlkit.

    package, _, version = args.requirement.partition("==")
    if not version:
        raise BuildError(f"expected PACKAGE==VERSION, not {args.requirement!r}")
    move_pin(project, args.library, package, version, target if args.platform else None)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="native_build")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Command) -> Callable[..., object]:
        name, summary = command.__name__.lstrip("_"), command.__doc__
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=command)
        sub.add_argument("--platform", metavar="OS-ARCH", help="default: this machine's")
        return sub.add_argument

    argument = add(_fetch)
    argument("libraries", nargs="*", metavar="LIBRARY", help="default: all that are bundled")
    argument("--python", default=running_python(), help="for a library tied to one version")
    argument = add(_build)
    argument("library")
    argument("--source", type=Path, metavar="DIR", help="default: the pinned revision")
    argument = add(_wheel)
    argument("--out", type=Path, default=Path("dist"), metavar="DIR")
    argument("--only", choices=["sdist", "main", "data"])
    argument("--python", action="append", default=[], help="narrows data wheels tied to one")
    argument = add(_repair)
    argument("wheel", type=Path)
    argument("out", type=Path)
    argument = add(_pin)
    argument("library")
    argument("requirement", metavar="PACKAGE==VERSION")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    parser = _parser()
    args, options = parser.parse_known_args(argv)
    if options and args.command is not _build:
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    args.options = options
    try:
        args.command(Project(Path.cwd()), Platform.parse(args.platform), args)
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
