"""Wheel files: their tags, and packing that gives the same bytes every time."""

from __future__ import annotations

import base64
import csv
import io
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from native_build.platforms import Platform, python_tag
from native_build.tools import sha256

PLATFORM_VARIABLE = "NATIVE_BUILD_PLATFORM"  # Tells the build hook to build for another platform.


def tag(requires: Mapping[str, str], target: Platform, abi3: str | None = None) -> str:
    """The tag that says what a wheel's binaries need, given the stable ABI of its extension."""
    if "python" in requires:
        python = "-".join([python_tag(requires["python"])] * 2)
    else:
        python = f"{python_tag(abi3)}-abi3" if abi3 else "py3-none"
    return f"{python}-{target.wheel_tag(requires.get('macos'))}"


def contents(folder: Path) -> dict[str, Path]:
    """The files under a folder, by their names in an archive of it."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in files}


def pack(files: Mapping[str, Path], wheel: Path, *, compress: bool = True) -> None:
    """Write a wheel and its RECORD, in a fixed order and with fixed dates and modes."""
    info = next(name for name in files if name.endswith(".dist-info/WHEEL")).removesuffix("WHEEL")
    names = sorted(files.keys() - {f"{info}RECORD"}, key=lambda name: (name.startswith(info), name))
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in names:
            entry = _entry(name, method)
            entry.file_size = files[name].stat().st_size
            with files[name].open("rb") as source, archive.open(entry, "w") as member:
                shutil.copyfileobj(source, member, 1 << 20)
            digest = base64.urlsafe_b64encode(bytes.fromhex(sha256(files[name]))).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", entry.file_size])
        rows.writerow([f"{info}RECORD", "", ""])
        archive.writestr(_entry(f"{info}RECORD", method), record.getvalue())


def _entry(name: str, method: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # Dated 1980.
    entry.compress_type = method
    entry.create_system = 3  # Unix, so that the mode counts.
    entry.external_attr = 0o100644 << 16
    return entry
