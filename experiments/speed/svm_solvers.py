"""The fused SVM's solvers beside scipy's linprog and cvxpy with Clarabel, at every reference point, on one thread."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch

import genofactor as gf
from experiments.cgh_cohorts import Task, reference_points
from experiments.measuring import print_table
from experiments.svm_peers import clarabel, full_lp

OURS: dict[str, dict[str, Any]] = {"exact": {"solver": "exact"}, "default": {}, "polish=False": {"polish": False}}
PEERS = {"linprog": full_lp, "Clarabel": clarabel}
CLARABEL_COHORTS = ("stransky", "horlings", "nakao")  # on the binned cohorts it takes up to minutes a point


def cpu_seconds(call: Callable[[], float]) -> tuple[float, float]:
    start = time.process_time()
    value = call()
    return time.process_time() - start, value


def measure(task: Task, settings: dict[str, Any], optimum: float) -> pd.DataFrame:
    """CPU seconds and the distance from the optimum, by solver: the best of three, or one run of the slow ones."""

    def ours(options: dict[str, Any]) -> float:
        return gf.FusedSVM(**settings, **options).fit(task.features, task.classes).objective_

    problem = task.features, 2.0 * task.classes - 1, settings["chromosomes"], settings["l1"], settings["fusion"]
    calls = {name: partial(ours, options) for name, options in OURS.items()}
    calls |= {name: partial(peer, *problem) for name, peer in PEERS.items()}
    if task.cohort not in CLARABEL_COHORTS:
        del calls["Clarabel"]
    rows = {}
    for name, call in calls.items():
        seconds, value = min(cpu_seconds(call) for _ in range(3 if name in ("exact", "default") else 1))
        rows[name] = seconds, abs(value - optimum)
    table = pd.DataFrame(rows, index=["seconds", "error"]).T
    gains = {name: table["seconds"].get(name, float("nan")) / table["seconds"] for name in PEERS}
    return table.assign(relative=table["error"] / optimum, **gains)


def show(tables: list[pd.DataFrame]) -> None:
    results = pd.concat(tables).groupby(level=0, sort=False)
    median, least, most = results.median(), results.min(), results.max()
    print_table(
        ["solver", "median ms", "slowest ms", *(f"× {name} (least)" for name in PEERS), "worst error", "relative"],
        [
            [
                name,
                *(f"{1000 * each.loc[name, 'seconds']:,.1f}" for each in (median, most)),
                *(f"{median.loc[name, peer]:,.1f} ({least.loc[name, peer]:,.1f})" for peer in PEERS),
                *(f"{most.loc[name, error]:.0e}" for error in ("error", "relative")),
            ]
            for name in median.index
        ],
    )


def main() -> None:
    torch.set_num_threads(1)
    points = list(reference_points())
    measure(*points[0])  # loads every library and kernel
    show([measure(*point) for point in points])


if __name__ == "__main__":
    main()
