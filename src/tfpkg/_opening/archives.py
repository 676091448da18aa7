"""Unpacks the zip and tar archives in which hubs hand out models. An archive is untrusted."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from tfpkg import sources
from tfpkg._opening import bundles, formats
from tfpkg.errors import ModelError

MAX_ENTRIES, MAX_DEPTH = 10_000, 32
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}
_LEFT_BY_MACOS = re.compile(r"__MACOSX|\._.*")
_NOT_LITE = re.compile(r".*(\.(pb|pbtxt|meta|keras)|(?<!\.weights)\.(h5|hdf5)|model\.json)")

_Entry = tuple[str, IO[bytes] | None]  # A folder has no content.


def are_lite_only(names: Iterable[str]) -> bool:
    """Whether a zip's entries can be no models but Lite ones, which are read in memory."""
    return not any(map(_NOT_LITE.fullmatch, names))


def unpack(data: memoryview, name: str, target: Path, limit: float | None) -> None:
    """Write an archive's plain files into a new folder, and nowhere else."""
    room = limit or bundles.inflation_limit(data)
    target.mkdir()
    entries = _in_zip(data, name, room) if formats.is_zip(data) else _in_tar(data, name, room)
    with sources.reading(name):
        for number, (path, content) in enumerate(entries):
            parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
            if number >= MAX_ENTRIES or len(parts) > MAX_DEPTH:
                raise ValueError(
                    f"it is over the limit of {MAX_ENTRIES:,} entries, {MAX_DEPTH} deep"
                )
            if re.match(r"[/\\].*[^/\\]", path) or any(map(_may_lead_out, parts)):
                raise ValueError(f"its entry {path!r} would lie outside it")
            if content is not None and not any(map(_LEFT_BY_MACOS.fullmatch, parts)):
                (file := target.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                if file.exists():
                    raise ValueError(f"it has two entries named {path!r}")
                with file.open("xb") as writer:
                    shutil.copyfileobj(content, writer)


def sizes(root: Path) -> dict[str, int]:
    """The size of each model in an unpacked archive, by its relative path."""
    found = {
        path.relative_to(root).as_posix(): sum(f.stat().st_size for f in (path, *path.rglob("*")))
        for path in _models_in(root)
    }
    for other in () if found else root.rglob("model.json"):
        formats.refuse_stranger(sources.head(other), str(root))
    return found


def _models_in(folder: Path) -> Iterator[Path]:
    entries = sorted(folder.iterdir())
    versions = [entry for entry in entries if entry.name.isdecimal() and entry.is_dir()]
    is_saved_model = any(entry.name in formats.SAVED_MODEL_FILES for entry in entries)
    graphs = (entry for entry in entries if entry.suffix == ".meta" and entry.is_file())
    is_checkpoint = any(formats.is_meta_graph(sources.head(graph)) for graph in graphs)
    are_served = versions == entries and all(
        (version / formats.SAVED_MODEL_FILES[0]).exists() for version in versions
    )
    if is_saved_model or is_checkpoint or (versions and are_served):
        yield folder
    for entry in () if are_served else entries:
        if entry.is_dir():
            yield from () if is_saved_model else _models_in(entry)
        elif formats.is_lite(head := sources.head(entry)):
            yield entry
        elif entry.suffix in (".pb", ".pbtxt"):  # A label map has such a name too.
            is_own = is_saved_model or (is_checkpoint and entry.name == "graph.pbtxt")
            yield from [entry] if formats.may_be_graph(head) and not is_own else ()
        elif _NOT_LITE.fullmatch(entry.name) and entry.suffix not in (".meta", ".json"):
            yield entry


def _require_room(name: str, size: int, room: float) -> None:
    if size > room:
        raise ModelError(
            f"{name} unpacks to over the limit of {room:,.0f} bytes; unpack it yourself, or pass a "
            "larger max_bytes="
        )


def _in_zip(data: memoryview, name: str, room: float) -> Iterator[_Entry]:
    archive = bundles.Archive(data, name)
    _require_room(name, archive.size, room)
    for entry in archive.listed:
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise _not_plain(entry.filename)
        with archive.open(entry) as content:
            yield entry.filename, None if entry.filename.endswith(("/", "\\")) else content


def _in_tar(data: memoryview, name: str, room: float) -> Iterator[_Entry]:
    file: Any = bundles.ViewReader(data)
    if not formats.is_tar(data):
        file = import_module(_COMPRESSIONS[bytes(data[:2])]).open(file)

    def read(size: int) -> bytes:
        """All that tarfile reads is counted, since it holds a header of any size in memory."""
        piece: bytes = file.read(size)
        _require_room(name, file.tell(), room)
        return piece

    stream: Any = SimpleNamespace(read=read)
    try:
        archive = tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16)  # noqa: SIM115
    except tarfile.ReadError:
        raise ValueError("it is compressed, and no tar archive; unpack it first") from None
    for entry in archive:
        if entry.issparse() or not (entry.isfile() or entry.isdir()):
            raise _not_plain(entry.name)
        yield entry.name, archive.extractfile(entry)
    while stream.read(1 << 20):  # The checksum of a compressed file is tested only at its end.
        pass


def _may_lead_out(part: str) -> bool:
    is_device = os.name == "nt" and re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", part)
    return bool(is_device or not part.strip(". ") or (os.name == "nt" and ":" in part))


def _not_plain(path: str) -> ValueError:
    return ValueError(f"its entry {path!r} is a link or a special file; pack the files themselves")
