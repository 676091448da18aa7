"""Folders that code may safely be run from, and locks on them that die with their process."""

import os
import stat
import sys
import time
from typing import BinaryIO

LOCK = ".lock"

_SYSTEM_TEMP = ("/tmp", "/var/tmp", "~/.cache")
_WINDOWS_TEMP = ("~/AppData/Local/Temp", "~/AppData/Local")


def temp_folders() -> list[str]:
    """Return the places to extract under, best first."""
    chosen = filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
    usual = map(os.path.expanduser, _WINDOWS_TEMP if sys.platform == "win32" else _SYSTEM_TEMP)
    return list(dict.fromkeys(map(os.path.abspath, [*chosen, *filter(os.path.isabs, usual)])))


def user() -> str:
    """Return what keeps this user's folder apart from another's."""
    if sys.platform != "win32":
        return str(os.geteuid())
    return "".join(filter(str.isalnum, os.environ.get("USERNAME", ""))) or "user"


def distrust(folder: str) -> str | None:
    """Return why another user could have put code into this folder, or None if none could."""
    status = os.lstat(folder)
    if sys.platform == "win32":
        # Windows has access lists, not modes, and its temp folder is the user's own.
        if status.st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT):
            return "it is a link"
    elif stat.S_ISLNK(status.st_mode):
        return "it is a symlink"
    elif status.st_uid != os.geteuid():
        return f"it belongs to user {status.st_uid}"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return "others can write to it"
    return None if stat.S_ISDIR(status.st_mode) else "it is not a folder"


def check_executable(folder: str) -> None:
    """Raise OSError if libraries in this folder could not be mapped."""
    if sys.platform == "linux" and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise OSError("it is mounted noexec")


def lock(folder: str, *, wait: bool = True) -> BinaryIO:
    """Return a file that holds the folder's lock until it is closed.

    Raises:
        BlockingIOError: Another holds it, and `wait` is false.
    """
    file = open(os.path.join(folder, LOCK), "ab")  # noqa: SIM115
    try:
        while not _try_lock(file):
            if not wait:
                raise BlockingIOError(f"{folder} is in use")
            time.sleep(0.02)  # Windows' own wait gives up after ten seconds.
    except BaseException:
        file.close()
        raise
    return file


def _try_lock(file: BinaryIO) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
