"""Reading a user's file within a limit, and writing one whole or not at all."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tfpkg.errors import Error, InvalidArgumentError

MIB = 1 << 20


def exists(text: str) -> bool:
    """Whether any text at all, however long, is the path of something."""
    return os.path.exists(_expanded(text))  # noqa: PTH110 (pathlib's raises on a long name)


@contextmanager
def reading(path: str) -> Iterator[io.BufferedReader]:
    """The open file, or standard input for `-`."""
    try:
        with open(0 if path == "-" else _expanded(path), "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror or error}") from None


def read_within(file: IO[bytes], limit: int, name: str) -> bytes:
    """All of a file or a pipe. A file over the limit is refused before any of it is read."""
    check_size(os.fstat(file.fileno()).st_size, limit, name)
    content = io.BytesIO()
    while content.write(file.read(MIB)):
        check_size(content.tell(), limit, name)
    return content.getvalue()


def check_size(size: int, limit: int, name: str) -> None:
    """Refuse more than `limit` bytes."""
    if size > limit:
        raise InvalidArgumentError(
            f"{name} is over the limit of {limit // MIB:,} MiB for its kind of file"
        )


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once the block has succeeded."""
    target = Path(os.path.realpath(_expanded(path)))
    draft = target.with_name(f".tfpkg-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if isinstance(error, Error | BrokenPipeError):  # From the block, and not about this file.
            raise
        raise InvalidArgumentError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _expanded(path: str) -> str:
    """A shell leaves the `~` of `NAME=~/file` alone."""
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on an unknown user)
