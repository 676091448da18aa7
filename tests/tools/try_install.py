"""Install tfpkg as a user would, in a clean environment outside the checkout, and use it."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WAYS = ("wheel", "sdist", "git", "editable")
ALONE = (
    "import importlib.util as u; assert not any(map(u.find_spec, ['tensorflow', 'ai_edge_litert']))"
)


def call(*command, cwd=None):
    print("+", *command, flush=True)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("TFPKG_", "PYTHONPATH"))}
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


def install(way, python, dist, scratch):
    pip = [python, "-m", "pip", "install", "--quiet"]
    if way == "wheel":
        # Ours come from the folder alone, so that no index can stand in for them.
        call(*pip, "--no-index", "--no-deps", "--find-links", dist, "tfpkg", "tfpkg-libtensorflow")
        call(*pip, "tfpkg[tensorflow]")
    elif way == "sdist":
        call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", scratch, cwd=ROOT)
        call(*pip, *scratch.glob("*.tar.gz"))
    elif way == "git":
        call(*pip, f"git+{ROOT.as_uri()}")
    else:
        call("git", "clone", "--quiet", ROOT, scratch / "clone")
        call(*pip, "--editable", scratch / "clone")
    call(*pip, "pillow")


def use(python, examples):
    tfpkg = shutil.which("tfpkg", path=python.parent)
    call(python, "-c", ALONE)
    print(call(tfpkg, "doctor", cwd=examples))
    for model in ("digits.tflite", "digits_saved_model"):
        result = json.loads(call(tfpkg, "run", model, "digit.npy", "--json", cwd=examples))
        (scores,) = result["probabilities"]
        assert scores.index(max(scores)) == 7, scores
    script = ["classify_images.py", "digits.tflite", "images", "labels.txt"]
    rows = csv.DictReader(call(python, *script, cwd=examples).splitlines())
    labels = {Path(row["picture"]).stem: row["label"] for row in rows}
    assert labels == {path.stem: path.stem for path in (examples / "images").iterdir()}, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="|".join(WAYS), help="default: all")
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="where the wheels are")
    args = parser.parse_args()
    if not set(args.ways) <= set(WAYS):
        parser.error(f"choose from {', '.join(WAYS)}")
    for way in args.ways or WAYS:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            call(sys.executable, "-m", "venv", scratch / "venv")
            python = scratch / ("venv/Scripts/python.exe" if os.name == "nt" else "venv/bin/python")
            install(way, python, args.dist.resolve(), scratch)
            use(python, shutil.copytree(ROOT / "examples", scratch / "examples"))
        print(f"{way}: installed and ran")


if __name__ == "__main__":
    main()
