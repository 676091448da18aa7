"""Text for people. Whatever comes from a model or a file is shown, never interpreted."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

_UNWRAPPED = 1 << 16  # The width given to a pipe, so that each row stays on one line.


def plain(text: str) -> str:
    """`text` with its control characters spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def report(kind: str, message: object) -> None:
    """Print an error or a warning on standard error."""
    lines = str(message).replace("\t", "    ").split("\n")
    print(f"tfpkg: {kind}:", "\n".join(map(plain, lines)), file=sys.stderr)


def section(heading: str, lines: Iterable[str]) -> str:
    """A heading after a blank line, and some indented lines."""
    return "\n  ".join([f"\n{heading}", *map(plain, lines)])


def gpu_lines(use: Mapping[str, Any]) -> list[str]:
    """In words, the report of a model that is on a GPU."""
    kinds = {True: ", a software driver that runs on the CPU", False: ", in hardware", None: ""}
    ops, taken = use["ops"], use["ops_on_gpu"]
    return [
        f"the adapter is {use['adapter']}{kinds[use['software']]}",
        f"only a call can tell how many of the {ops} ops it takes"
        if taken is None
        else f"it takes {taken} of the {ops} op{'s' * (ops > 1)} that a call runs",
    ]


def duration(seconds: float) -> str:
    """A time, in the unit that suits it."""
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.2f} {unit}"
    return f"{seconds * 1e6:.2f} µs"


def percentage(share: float | None) -> str:
    """Rounded down, so that only a whole shows as 100%."""
    return "" if share is None else f"{int(share * 1000) / 10:g}%"


def table(
    rows: Iterable[Sequence[object]], *, headings: Sequence[str] = (), right: Collection[int] = ()
) -> str:
    """Indented columns. Those whose index is in `right` are aligned to the right."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    grid = Table(
        *headings, box=None, pad_edge=False, header_style="dim", show_header=bool(headings)
    )
    for row in rows:
        grid.add_row(*(Text(plain(str(cell))) for cell in row))
    for index, column in enumerate(grid.columns):
        column.justify, column.overflow = "right" if index in right else "left", "fold"
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
    with console.capture() as capture:
        console.print(Padding.indent(grid, 2))
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], object]]:
    """A function to tell how many steps are done. Several steps on a terminal get a bar."""
    with stages() if total > 1 else nullcontext() as show:
        yield lambda done: show and show("", done, total)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], object] | None]:
    """On a terminal, a function that shows a stage's name, its steps done and all its steps."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    with Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # Results then scroll above the bar.
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda name, done, total: bar.update(
            task, description=name, completed=done, total=total
        )
