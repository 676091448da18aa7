"""Run the benchmarks, on Linux, and print their tables."""

import argparse
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tfpkg
from benchmarks import calls, loader, models, report, scaling, starts
from benchmarks.report import Row, quantity, table
from benchmarks.worker import Worker
from tfpkg import _cpus

COLUMNS = ("Work", "tfpkg", "Google's", "Ratio (quartiles)", "Target", "Floor in C")


def main() -> None:
    """Measure what the arguments select."""
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python that has Google's packages")
    parser.add_argument("--models", type=Path, default=models.ROOT.parent / "shared" / "models")
    parser.add_argument("--rounds", type=int, default=21)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="just the comparisons whose names hold this")
    choice.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
    args = parser.parse_args()
    if not args.models.is_dir():
        parser.error(f"there is no folder of public models at {args.models}; pass --models")
    models.prepare(args.peer)

    rows = []
    for row in _comparisons(args):
        rows.append(row)
        print(" | ".join(row.cells()), flush=True)
    if args.only:
        return
    sections = {"machine": _machine(), "scaling": _scaling(), "loader": _loader()}
    stages = starts.profile((sys.executable, args.peer), args.rounds).items()
    sections["start"] = table(
        ("Stage", *COLUMNS[1:3]),
        ([name, *(f"{1e3 * t:.0f} ms" for t in times)] for name, times in stages),
    )
    print("", *sections.values(), sep="\n\n")
    if args.publish:
        for name, columns in (("calls", COLUMNS), ("models", COLUMNS[:-1])):
            sections[name] = table(columns, (row.cells() for row in rows if row.table == name))
        report.publish(sections)
        report.chart([row for row in rows if row.table == "calls"], report.PAGE.with_suffix(".svg"))


def _comparisons(args: argparse.Namespace) -> Iterator[Row]:
    # libtensorflow's pools are sized once a process, so each session gets a new pair of them.
    workers: list[Worker] = []
    for case in calls.cases(args.models):
        if args.only in case.name:
            workers = workers or [Worker(sys.executable, ours=True), Worker(args.peer, ours=False)]
            yield calls.measure(case, *workers, args.rounds)
            while workers and case.setup in ("session", "saved_model"):
                workers.pop().close()
    for worker in workers:
        worker.close()
    if args.only in "`map`":
        small = args.models / "tflite" / "tiny_vww_96_float.tflite"
        yield calls.map_gain(sys.executable, models.MOBILENET_LITE, 20, args.rounds)
        yield calls.map_gain(sys.executable, small, 400, args.rounds)
    if args.only in "Start to first result":
        yield from starts.measure((sys.executable, args.peer), args.rounds)


def _machine() -> str:
    processor = (
        Path("/proc/cpuinfo").read_text().split("model name")[1].split("\n")[0].strip("\t :")
    )
    lite, tensorflow = (tfpkg.native_library(name).version for name in ("lite", "tensorflow"))
    return (
        f"{_cpus.available()} cores of {processor}, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, numpy {np.__version__}; "
        f"Lite {lite} and libtensorflow {tensorflow}."
    )


def _scaling() -> str:
    def growth(pair: list[float], unit: str) -> str:
        return f"{quantity(pair[0], unit)} to {quantity(pair[1], unit)} (x{pair[1] / pair[0]:.1f})"

    rows = (
        [name, f"{size:,} to {10 * size:,}", growth(seconds, "s"), growth(memory, "MiB")]
        for name, size, seconds, memory in scaling.measure()
    )
    return table(("Work", "Size", "Time", "Added memory"), rows)


def _loader() -> str:
    rows = (
        [
            name,
            *(quantity(found[key] / 1e3) for key in ("warm_ms", "warm_cached_ms", "import_ms")),
            f"{found['extracted_mb']:.0f} MB in {quantity(found['extract_s'])}",
            f"{found['extract_peak_mb']:.1f} MB",
        ]
        for name, found in loader.measure().items()
    )
    header = "Library", "Search, in place", "Search, cached", "Import", "Extraction", "Its memory"
    return table(header, rows)


if __name__ == "__main__":
    main()
