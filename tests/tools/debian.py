"""Debian's packages of any suite and architecture, unpacked without touching the system's."""

import subprocess
import tempfile
from pathlib import Path


def mirror():
    """The mirror that this machine's apt uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.check_output(query, text=True).split()
    if not found:
        raise SystemExit("apt knows no Debian mirror; run `apt-get update` on a Debian machine")
    return found[0]


class Apt:
    """An apt with package lists of its own, kept in `folder`."""

    def __init__(self, folder, suites, arch="amd64", kinds=("deb",)):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        lines = [f"{kind} {mirror()} {suite} main\n" for kind in kinds for suite in suites]
        (folder / "sources.list").write_text("".join(lines))
        settings = {
            "APT::Architecture": arch,
            "APT::Architectures": arch,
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

    def unpack_source(self, package, into):
        """Unpack a source package as upstream published it, without Debian's patches."""
        into.mkdir(parents=True, exist_ok=True)
        fetch = ["source", "--only-source", "--tar-only", "--download-only", package]
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.check_call([*self.command, *fetch], cwd=scratch, stdout=subprocess.DEVNULL)
            (archive,) = Path(scratch).glob("*.orig.tar.*")
            names = subprocess.check_output(["tar", "tf", archive], text=True).splitlines()
            wrapped = len({name.split("/")[0] for name in names}) == 1
            subprocess.check_call(["tar", "xf", archive, "-C", into, f"--strip={wrapped:d}"])
