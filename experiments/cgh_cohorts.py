"""The labelled copy-number cohorts as the SVM's experiments use them: autosomes only, missing values 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from experiments.measuring import DATA

COHORTS = ("stransky", "horlings", "nakao", "taylor_prad", "tcga_uvm", "tcga_ucec")


@dataclass(frozen=True, eq=False)
class Task:
    cohort: str
    label: str
    samples: pd.Index
    features: np.ndarray
    classes: np.ndarray
    probes: pd.DataFrame

    @property
    def layout(self) -> dict[str, Any]:
        """The classifiers' keywords that place the probes."""
        return {"chromosomes": self.probes["chrom"].to_numpy(), "positions": self.probes["position"].to_numpy()}


@cache
def load(cohort: str, label: str) -> Task:
    """The samples that have this label, with classes coded from 0 in alphabetical order."""
    profiles = pd.read_table(DATA / "cgh" / cohort / "profiles.tsv.gz").query("chrom <= 22")
    labels = pd.read_table(DATA / "cgh" / cohort / "labels.tsv", dtype=str, index_col="sample")[label].dropna()
    features = np.array(profiles[labels.index].fillna(0).T, order="C")
    classes = pd.factorize(labels, sort=True)[0]
    return Task(cohort, label, labels.index, features, classes, profiles[["chrom", "position"]])


def reference_points() -> Iterator[tuple[Task, dict[str, Any], float]]:
    """Each task, the ``FusedSVM`` keywords of one of its reference points, and the optimum from the full LP."""
    for cohort in COHORTS:
        points = pd.read_table(DATA / "cgh" / cohort / "reference.tsv", comment="#")
        for label, l1, fusion, optimum in points[["label", "lambda", "mu", "hinge_sum_full_lp"]].to_numpy():
            task = load(cohort, label)
            yield task, {"l1": l1, "fusion": fusion, "fit_intercept": False, **task.layout}, optimum
