"""The fused SVM's solvers beside scipy's linprog and cvxpy with Clarabel, at every reference point."""

import time
from functools import partial
from typing import Any

import pandas as pd

import genofactor as gf
from experiments.cgh_cohorts import Task, reference_points
from experiments.measuring import best_times, print_table
from experiments.svm_peers import clarabel, full_lp

OURS: dict[str, dict[str, Any]] = {"exact": {"solver": "exact"}, "default": {}, "polish=False": {"polish": False}}
PEERS = {"linprog": full_lp, "Clarabel": clarabel}


def measure(task: Task, settings: dict[str, Any], optimum: float) -> pd.DataFrame:
    """Seconds and the distance from the optimum, by solver. The slow ones run once."""
    rows = {}
    for name, options in OURS.items():
        model = gf.FusedSVM(**settings, **options)
        fit = partial(model.fit, task.features, task.classes)
        seconds = best_times({name: fit}, repeats=3 if model.polish else 1, warm_up=False)[name]
        rows[name] = seconds, abs(model.objective_ - optimum)
    for name, peer in PEERS.items():
        start = time.perf_counter()
        value = peer(task.features, 2.0 * task.classes - 1, settings["chromosomes"], settings["l1"], settings["fusion"])
        rows[name] = time.perf_counter() - start, abs(value - optimum)
    table = pd.DataFrame(rows, index=["seconds", "error"]).T
    gains = {name: table.loc[name, "seconds"] / table["seconds"] for name in PEERS}
    return table.assign(relative=table["error"] / optimum, **gains)


def main() -> None:
    points = list(reference_points())
    measure(*points[0])  # loads every library and kernel
    results = pd.concat(measure(*point) for point in points).groupby(level=0, sort=False)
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


if __name__ == "__main__":
    main()
