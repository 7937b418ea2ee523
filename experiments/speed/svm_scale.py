"""The fused SVM on simulated cohorts of growing size, from Python and from file to file."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import genofactor as gf
from experiments.measuring import best_times, command_usage, print_table
from genofactor.simulate.cgh import simulate_cgh

GENOFACTOR = Path(sys.executable).with_name("genofactor")
DENSE = (300, 275_000)
DENSE_BUDGETS = [(32, 0.01), (32, 1), (32, 64)]  # the paper's fusion at this density, its own figure, and none
COHORTS = [(70, 3000), (700, 3000), (70, 30_000)]


def peak_megabytes(call: Callable[[], object]) -> float:
    """The most that the whole process holds during a call."""
    worker, peak = threading.Thread(target=call), 0
    worker.start()
    while worker.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        worker.join(0.002)
    return peak / 2**20


def dense_rows() -> Iterator[list[object]]:
    cohort = simulate_cgh(*DENSE)
    features = np.nan_to_num(cohort.values, copy=False)
    for l1, fusion in DENSE_BUDGETS:
        model = gf.FusedSVM(l1, fusion, chromosomes=cohort.probes["chrom"], solver="exact")
        fit = partial(model.fit, features, cohort.labels["outcome"])
        peak, matrix = peak_megabytes(fit), features.nbytes / 2**20
        seconds = best_times({"fit": fit}, repeats=1, warm_up=False)["fit"]
        yield [f"({l1}, {fusion})", f"{seconds:.2f}", f"{peak:,.0f}", f"{peak / matrix:.1f}", f"{model.gap_:.0e}"]


def command_rows(folder: Path) -> Iterator[list[object]]:
    profiles, labels, results = folder / "profiles.tsv", folder / "labels.tsv", folder / "results"
    for samples, probes in COHORTS:
        cohort = simulate_cgh(samples, probes)
        model = gf.FusedSVMCV(chromosomes=cohort.probes["chrom"])
        fit = partial(model.fit, cohort.values, cohort.labels["outcome"])
        seconds = best_times({"fit": fit}, repeats=1, warm_up=(samples, probes) == COHORTS[0])["fit"]
        command_usage([GENOFACTOR, "simulate", "cgh", f"--samples={samples}", f"--probes={probes}", "-o", folder])
        usages = [
            command_usage([GENOFACTOR, "svm", "fit", profiles, labels, "--label", "outcome", "-q", "-o", results]),
            command_usage([GENOFACTOR, "svm", "predict", results, profiles, "-q", "-o", folder / "predicted.tsv"]),
        ]
        commands = (f"{usage.seconds:.1f} s, {usage.peak_megabytes:,.0f} MB" for usage in usages)
        yield [f"{samples} × {probes:,}", f"{seconds:.2f} s", *commands]


def main() -> None:
    print_table(["(λ, μ)", "seconds", "peak MB", "× the matrix", "gap"], dense_rows())
    with tempfile.TemporaryDirectory() as folder:
        print_table(["samples × probes", "`FusedSVMCV.fit`", "`svm fit`", "`svm predict`"], command_rows(Path(folder)))


if __name__ == "__main__":
    main()
