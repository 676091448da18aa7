"""Debian's packages of any suite, unpacked without touching the system's."""

import shutil
import subprocess
import tempfile
from pathlib import Path


def mirror():
    """The Debian mirror that this machine's apt uses, if any."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = shutil.which("apt-get") and subprocess.check_output(query, text=True).split()
    return found[0] if found else None


class Apt:
    """An apt with package lists of its own, kept in `folder`."""

    def __init__(self, folder, suites):
        if not (url := mirror()):
            raise SystemExit("apt knows no Debian mirror; run `apt-get update` on Debian")
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        lines = [f"{kind} {url} {suite} main\n" for kind in ("deb", "deb-src") for suite in suites]
        (folder / "sources.list").write_text("".join(lines))
        settings = {
            "APT::Sandbox::User": "root",
            "Dir::Cache": folder,
            "Dir::Etc::sourcelist": folder / "sources.list",
            "Dir::Etc::sourceparts": "-",
            "Dir::State::lists": folder / "lists",
            "Dir::State::status": folder / "status",
        }
        self.command = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        subprocess.check_call([*self.command, "update"])

    def unpack(self, packages, into):
        """Unpack binary packages, without their dependencies."""
        into.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.check_call([*self.command, "download", *packages], cwd=scratch)
            for deb in Path(scratch).glob("*.deb"):
                subprocess.check_call(["dpkg-deb", "--extract", deb, into])

    def unpack_source(self, package, into, *patterns):
        """Unpack a source package as upstream published it, without Debian's patches."""
        fetch = ["source", "--only-source", "--tar-only", "--download-only", package]
        shutil.rmtree(into, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=into.parent) as scratch:
            subprocess.check_call([*self.command, *fetch], cwd=scratch, stdout=subprocess.DEVNULL)
            (archive,) = Path(scratch).glob("*.orig.tar.*")
            tree = Path(scratch, "tree")
            tree.mkdir()
            subprocess.check_call(["tar", "xf", archive, "-C", tree, "--wildcards", *patterns])
            top, *others = tree.iterdir()
            (tree if others else top).rename(into)
