"""Load and run damaged copies of our own models: `python tests/stress/mutants.py lite 0 9999`.

Each seed is one copy: cut short, or with a few bytes changed. It must run or raise one of tfpkg's
errors. Each seed is printed before it is tried, so the last line names one that kills the process.
"""

import argparse
import faulthandler
import math
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
from places import EXAMPLES, STATEFUL, STATELESS, lite

import tfpkg
from tfpkg._opening.finding import find
from tfpkg.cli._describing import describe
from tfpkg.errors import Error

LARGEST_INPUT = 1 << 16  # Elements. A damaged shape may ask for any number.
WORDS = [0, 1, 2, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1]


def originals(kind, scratch):
    if kind == "lite":
        return [lite(name) for name in STATELESS + STATEFUL]
    if kind == "saved_model":
        return [EXAMPLES / "digits_saved_model"]
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        x = ops.placeholder(np.float32, shape=[None, 3], name="x")
        hidden = ops.relu(ops.mat_mul(x, ops.constant(np.ones((3, 4), np.float32))))
        ops.as_string(ops.sum(ops.reshape(hidden, [-1, 2, 2]), [1]), name="y")
        (scratch / "original.pb").write_bytes(graph.to_graph_def())
    return [scratch / "original.pb"]


def damage(data, chance):
    if chance.random() < 0.2:
        return data[: chance.randrange(len(data))]
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(data) - 4)
        match chance.randrange(3):
            case 0:
                data[at] ^= 1 << chance.randrange(8)
            case 1:
                data[at] = chance.randrange(256)
            case _:
                data[at & ~3 : (at & ~3) + 4] = chance.choice(WORDS).to_bytes(4, "little")
    return data


def make(seed, sources, target):
    chance = random.Random(seed)
    source = chance.choice(sources)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
        file = chance.choice(sorted(path for path in target.rglob("*") if path.is_file()))
        file.write_bytes(damage(file.read_bytes(), chance))
    else:
        target.write_bytes(damage(source.read_bytes(), chance))


def ones(spec):
    shape = [1 if size is None else size for size in spec.shape or ()]
    if spec.dtype is None or len(shape) > 8 or not 0 < math.prod(shape) <= LARGEST_INPUT:
        return 1
    return np.full(shape, b"1" if spec.dtype == object else 1).astype(spec.dtype)


def exercise(path):
    """How far the model got."""
    stage = "refused"
    try:
        describe(find(path))
        with tfpkg.load(path) as model:
            stage = "loaded"
            for signature in model.signatures.values():
                signature({name: ones(spec) for name, spec in signature.inputs.items()})
    except Error:
        return stage
    return "ran"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["lite", "graph", "saved_model"])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--scratch", type=Path, help="where to leave the last copy")
    args = parser.parse_args()
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = args.scratch or Path(temporary)
        sources = originals(args.kind, scratch)
        for seed in range(args.first, args.first + args.count):
            make(seed, sources, scratch / "mutant")
            print(seed, end=" ", flush=True)
            print(exercise(scratch / "mutant"))


if __name__ == "__main__":
    main()
