"""Score a dataset that is split over many `.npy` files, on a Dask cluster.

    python examples/score_with_dask.py examples/digits.tflite PARTITIONS RESULTS

Each `NAME.npy` in PARTITIONS becomes `NAME.npz` in RESULTS, with a row for each of its rows. Every
worker must see both folders. Dask repeats the tasks of a worker that dies, and a result appears
whole under a fixed name, so no row is lost or doubled.
"""

import argparse
import uuid
from pathlib import Path

import numpy as np
from distributed import Client

import tfpkg


def score_partition(partition, model, results):
    """Score one file, and return its number of rows. This runs on a worker."""
    rows = np.load(partition, mmap_mode="r")
    outputs = model.predict(rows)
    draft = results / f".{uuid.uuid4().hex}.part"
    with draft.open("wb") as file:
        np.savez(file, **outputs)
    draft.replace(results / f"{partition.stem}.npz")
    return len(rows)


def score(client, source, partitions, results):
    """Score every partition, and return the number of rows."""
    paths = sorted(partitions.resolve().glob("*.npy"))
    if not paths:
        raise FileNotFoundError(f"there are no .npy files in {partitions}")
    results.mkdir(parents=True, exist_ok=True)
    # pickle_bytes sends the model itself, so that the workers need no copy of its file.
    with tfpkg.load(source, threads=1, pickle_bytes=True) as model:
        tasks = client.map(
            score_partition, paths, model=model, results=results.resolve(), pure=False
        )
        rows = sum(client.gather(tasks))
    for draft in results.glob(".*.part"):  # Left by a worker that died while it wrote.
        draft.unlink()
    return rows


def main():
    """Score on the given cluster, or on one started on this machine."""
    parser = argparse.ArgumentParser(description="Score a folder of .npy files on Dask.")
    parser.add_argument("model")
    parser.add_argument("partitions", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--scheduler", help="a cluster's address (default: start a local one)")
    args = parser.parse_args()
    local = {} if args.scheduler else {"dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler, **local) as client:
        print(f"scored {score(client, args.model, args.partitions, args.results):,} rows")


if __name__ == "__main__":
    main()
