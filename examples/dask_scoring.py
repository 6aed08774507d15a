"""Scores a large array across Dask workers, with one copy of the model on each.

Usage: python dask_scoring.py examples/classifier.onnx
"""

import sys
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from numpy.typing import NDArray

import onnxrun as ort


def score(rows: NDArray[np.float32], session: ort.InferenceSession) -> NDArray[np.float32]:
    return session.run(None, {"x": rows})[0]


def score_all(client: Client, model: Path, rows: da.Array) -> NDArray[np.float32]:
    # Dask supplies the parallelism. A session made from bytes needs no file on the workers.
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = client.submit(ort.InferenceSession, model.read_bytes(), options)
    scores = rows.map_blocks(score, session, chunks=(rows.chunks[0], 2), dtype=np.float32)
    return scores.compute()


if __name__ == "__main__":
    cluster = LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address=None)
    with cluster, Client(cluster) as client:
        rows = da.arange(300_000, dtype=np.float32, chunks=30_000).reshape(-1, 3) % 7
        scores = score_all(client, Path(sys.argv[1]), rows)
        print(f"{(scores[:, 0] > 0.5).sum()} of {len(scores)} rows are in the first class")
