"""What one `[NAME=]INPUT` argument holds."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from tfpkg._util.files import expanded
from tfpkg.cli import _json
from tfpkg.cli._reading import files
from tfpkg.cli._reading.files import MIB, NUMPY_MAGICS, exists, read_within, reading
from tfpkg.errors import InvalidArgumentError

MAX_JSON_BYTES = 64 * MIB
MEDIA = ("picture", "sound")
_JSON_START = re.compile(r"""\s*['"[{]""")
_JSON_SCALAR = re.compile(r"\s*(-?\d+(\.\d+)?([eE][-+]?\d+)?|true|false|NaN|-?Infinity)\s*")
_TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")  # CSV has no other mark.


class Argument(NamedTuple):
    """An INPUT with its NAME, or one file of a folder."""

    name: str | None
    text: str
    kind: Literal["unread", "data", "picture", "sound", "folder", "table"] = "unread"
    content: Any = None
    """A `MediaFile`; or for data, an array or a JSON value, or a dict of them by name."""
    source: str = ""
    """What a message calls the data."""
    is_in_folder: bool = False

    def __str__(self) -> str:
        if self.kind in MEDIA:
            return str(self.content.name)
        return self.text if len(self.text) <= 40 or exists(self.text) else f"{self.text[:37]}..."


def parse(argument: str) -> Argument:
    """An argument type. A path or a JSON value may have its own `=`."""
    name, equals, text = argument.partition("=")
    is_named = equals and not _JSON_START.match(argument) and not exists(argument)
    given = Argument(name, text) if is_named else Argument(None, argument)
    if given.text == "-" or _JSON_SCALAR.fullmatch(given.text) or not exists(given.text):
        return given
    if not (path := Path(expanded(given.text))).is_file():
        return given._replace(kind="folder") if path.is_dir() else given
    if given.text.lower().endswith(_TABLE_ENDINGS):
        return given._replace(kind="table")
    with suppress(InvalidArgumentError), reading(given.text) as file:
        if _is_data(file.peek()):
            return given
    from tfpkg.media._files import MediaFile, kind_of_file

    kind = kind_of_file(path)
    return given._replace(kind=kind, content=MediaFile(given.text)) if kind else given


def files_in(folder: Argument) -> Iterator[Argument]:
    """The pictures and sounds under a folder, in order of name. Hidden files are left out."""
    from tfpkg.media._files import MediaFile, kind_of_file

    def refuse(error: OSError) -> NoReturn:
        raise InvalidArgumentError(f"cannot read {error.filename}: {error.strerror}")

    for parent, subfolders, names in os.walk(expanded(folder.text), onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and (kind := kind_of_file(path := Path(parent, name))):
                yield Argument(None, str(path), kind, MediaFile(path), is_in_folder=True)


def read(given: Argument) -> Argument:
    """The argument with its content, if it has none yet. A pipe may hold a picture or a sound."""
    text = given.text
    if given.kind in ("data", *MEDIA):
        return given
    if given.kind == "table":
        raise InvalidArgumentError(f"{text} is a table, which must be the only input without NAME=")
    if _JSON_SCALAR.fullmatch(text) and exists(text):
        raise InvalidArgumentError(
            f"{text} is both a file and a JSON value; write ./{text} or ' {text}'"
        )
    if text == "-" or exists(text):
        return _read_file(given, "standard input" if text == "-" else text)
    if _JSON_START.match(text) or _JSON_SCALAR.fullmatch(text):
        source = f"the argument {given}"
        return given._replace(kind="data", content=_json.parse(text, source), source=source)
    raise InvalidArgumentError(
        f"there is no file {text!r}; an input is a picture, a sound, a folder, a table, a "
        ".npy, .npz or JSON file, or JSON itself, where a string has double quotes"
    )


def _read_file(given: Argument, source: str) -> Argument:
    with reading(given.text) as file:
        if not _is_data(head := file.peek()):
            from tfpkg.media._files import MediaFile, kind_of_content

            if kind := kind_of_content(head):
                content = MediaFile(read_within(file, files.MAX_BYTES, source), source)
                return given._replace(kind=kind, content=content)
        data = (
            files.read_arrays(file, source)
            if head.startswith(NUMPY_MAGICS)
            else _json.parse(read_within(file, MAX_JSON_BYTES, source), source)
        )
    return given._replace(kind="data", content=data, source=source)


def _is_data(head: bytes) -> bool:
    """Whether a file plainly holds arrays, which spares importing the media package."""
    return head.lstrip().startswith((*NUMPY_MAGICS, b"[", b"{"))
