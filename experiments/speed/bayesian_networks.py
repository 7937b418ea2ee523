"""All marginals of the bnlearn networks given their evidence, on one thread, beside pyAgrum and pgmpy."""

import gzip
import json
import math
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
import torch
from pgmpy.inference import VariableElimination

import genofactor as gf
from experiments.measuring import DATA, best_times, print_table
from genofactor.factors.graph import FactorGraph
from genofactor.inference.elimination.network import network_of

FOLDER = DATA / "graphs" / "bif"
SMALL, LARGE = ("alarm", "hepar2"), ("andes", "pathfinder", "pigs", "munin")
PGMPY_VARIABLES = 8  # pgmpy answers a variable at a time, so it is timed on a spread of them and scaled up
CAP_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Case:
    graph: FactorGraph
    peer: Any
    evidence: dict[str, str]

    @classmethod
    def read(cls, name: str) -> "Case":
        evidence = json.loads((FOLDER / f"{name}.answers.json").read_text())["evidence"]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{name}.bif"
            path.write_bytes(gzip.decompress((FOLDER / f"{name}.bif.gz").read_bytes()))
            return cls(gf.read_bif(path), gum.loadBN(str(path)), evidence)

    def ours(self, evidence: Any) -> list[torch.Tensor]:
        posterior = gf.infer(self.graph, evidence)
        return [posterior.marginals(name) for name in self.graph.arrays]

    def ours_with_planning(self) -> list[torch.Tensor]:
        network_of.cache_clear()
        return self.ours(self.evidence)

    def pyagrum(self, evidence: dict[str, str], engine: Any = None) -> list[Any]:
        engine = engine or gum.LazyPropagation(self.peer)
        engine.setEvidence(evidence)
        engine.makeInference()
        return [engine.posterior(name) for name in self.graph.arrays]

    def pgmpy_seconds(self) -> float:
        engine = VariableElimination(gf.to_pgmpy(self.graph))
        hidden = [name for name in self.graph.arrays if name not in self.evidence]
        some = hidden[:: len(hidden) // PGMPY_VARIABLES]
        calls = {"pgmpy": lambda: [engine.query([name], self.evidence, show_progress=False) for name in some]}
        try:
            return best_times(calls, repeats=1, warm_up=False)["pgmpy"] * len(hidden) / len(some)
        except MemoryError:
            return math.nan


def single_row(name: str) -> dict[str, float]:
    case = Case.read(name)
    engine = gum.LazyPropagation(case.peer)
    for ours, theirs in zip(case.ours(case.evidence), case.pyagrum(case.evidence), strict=True):
        np.testing.assert_allclose(ours, theirs.toarray(), atol=1e-6)
    calls = {
        "planning": case.ours_with_planning,
        "reused": lambda: case.ours(case.evidence),
        "new engine": lambda: case.pyagrum(case.evidence),
        "kept engine": lambda: case.pyagrum(case.evidence, engine),
    }
    times = best_times(calls, repeats=3)
    return times | {"pyagrum": min(times["new engine"], times["kept engine"]), "pgmpy": case.pgmpy_seconds()}


def many_rows(name: str) -> list[str]:
    """Both sides start from the same dictionaries of state names."""
    case, rows = Case.read(name), json.loads((FOLDER / f"{name}.rows1000.json").read_text())
    engine = gum.LazyPropagation(case.peer)
    calls = {
        "ours": lambda: case.ours({variable: [row[variable] for row in rows] for variable in rows[0]}),
        "pyagrum": lambda: [case.pyagrum(row, engine) and None for row in rows],
    }
    ours, peer = best_times(calls, repeats=2).values()
    return [name, f"{ours * 1e3:.1f}", f"{peer * 1e3:,.0f}", f"{peer / ours:.0f}x"]


def single_row_lines(times: dict[str, dict[str, float]]) -> Iterator[list[str]]:
    for name, taken in times.items():
        yield [name, *(f"{taken[key] * 1e3:,.1f}" for key in ("reused", "planning", "pyagrum", "pgmpy"))]


def link() -> None:
    case = Case.read("link")
    planning, reused = best_times(
        {"planning": case.ours_with_planning, "reused": lambda: case.ours(case.evidence)}
    ).values()
    print(f"link: {reused * 1e3:.0f} ms, and {planning * 1e3:.0f} ms with planning")
    peer = subprocess.run([sys.executable, "-m", __spec__.name, "link"], capture_output=True, text=True)
    print(f"pyAgrum on link under {CAP_BYTES >> 30} GB: exit {peer.returncode}", *peer.stderr.splitlines()[-1:])


def main() -> None:
    times = {name: single_row(name) for name in (*SMALL, *LARGE)}
    print_table(["ms", "plan reused", "with planning", "pyAgrum", "pgmpy"], single_row_lines(times))
    for peer in ("pyagrum", "pgmpy"):
        for ours in ("reused", "planning"):
            answered = [name for name in LARGE if not math.isnan(times[name][peer])]
            ratio = statistics.geometric_mean(times[name][peer] / times[name][ours] for name in answered)
            print(f"{ours} against {peer}, geometric mean over {', '.join(answered)}: {ratio:.1f}x")
    print_table(["1,000 rows, ms", "genofactor", "pyAgrum", "ratio"], map(many_rows, SMALL))
    link()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    torch.set_num_threads(1)
    gum.setNumberOfThreads(1)
    if sys.argv[1:] == ["link"]:
        case = Case.read("link")
        case.pyagrum(case.evidence)
    else:
        main()
