"""100 iterations of loopy belief propagation on a 100 × 100 grid, in float32 on one core, beside PGMax.

PGMax needs an environment of its own: pass the path of its Python.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import genofactor as gf
from experiments.measuring import best_times, print_table

SIDE, ITERATIONS = 100, 100


def pgmax(python: str, **grid: np.ndarray) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "grid.npz", iterations=ITERATIONS, **grid)
        subprocess.run([python, Path(__file__).with_name("pgmax_peer.py"), folder], check=True)
        return dict(np.load(Path(folder) / "results.npz"))


def compare(python: str, states: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    site = np.arange(SIDE**2).reshape(SIDE, SIDE)
    ends = np.hstack([[site[:, :-1].ravel(), site[:, 1:].ravel()], [site[:-1].ravel(), site[1:].ravel()]])
    unary = rng.normal(size=(SIDE**2, states)).astype(np.float32)
    table = rng.normal(scale=0.5, size=(ends.shape[1], states, states)).astype(np.float32)
    graph = gf.FactorGraph()
    z = graph.variables("z", SIDE**2, states)
    graph.add("unary", torch.from_numpy(unary), z)
    graph.add("pairs", torch.from_numpy(table), z[ends[0]], z[ends[1]])

    def posterior() -> gf.Posterior:
        return gf.infer(graph, method="loopy", iterations=ITERATIONS, tolerance=0)

    calls = {"sum": lambda: posterior().marginals(), "max": lambda: posterior().map()}
    peer = pgmax(python, unary=unary, table=table, ends=ends)
    agreement = {
        "sum": f"marginals within {np.abs(calls['sum']().numpy() - peer['sum']).max():.0e}",
        "max": f"{(calls['max']().numpy() == peer['max']).mean():.2%} of states equal",
    }
    for name, ours in best_times(calls).items():
        theirs = float(peer[f"{name}_seconds"])
        yield [states, name, f"{ours * 1e3:.1f}", f"{theirs * 1e3:,.0f}", f"{theirs / ours:.1f}x", agreement[name]]


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # PGMax inherits it
    torch.set_num_threads(1)
    rows = (row for states in (2, 8) for row in compare(sys.argv[1], states))
    print_table(["states", "product", "genofactor, ms", "PGMax, ms", "ratio", "agreement"], rows)
