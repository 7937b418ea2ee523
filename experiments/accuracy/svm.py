"""Nested cross-validation of ``FusedSVMCV`` beside its peers, on every cohort. Takes about ten minutes."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit

import genofactor as gf
from experiments.cgh_cohorts import Task, load
from experiments.measuring import DATA, print_table
from genofactor.models.svm.folds import Split, make_splits
from genofactor.models.svm.nested import FUSED, assess
from genofactor.models.svm.scores import accuracy, probabilities

# The recipe was developed on the tasks with fixed folds. The others played no part in that.
FIXED_FOLDS = [
    *[("horlings", label) for label in ("er", "grade3", "tp53")],
    *[("stransky", label) for label in ("grade", "stage")],
    *[("taylor_prad", label) for label in ("erg", "site")],
    ("tcga_uvm", "progressed"),
]
OTHERS = [
    *[("horlings", label) for label in ("her2", "mammaprint", "subtype")],
    ("nakao", "bat26"),
    ("tcga_ucec", "histology"),
    ("tcga_uvm", "progressed_24m"),
]
TREES = 500


def repeats(task: Task) -> list[list[Split]]:
    """Three fixed five-fold splits where the cohort has them, else one seeded split."""
    if (task.cohort, task.label) not in FIXED_FOLDS:
        return [make_splits(5, task.classes, None, 0)]
    table = pd.read_table(DATA / "cgh" / task.cohort / "folds.tsv", index_col=["label", "sample"])
    folds = table.loc[task.label].loc[task.samples]
    return [list(PredefinedSplit(folds[repeat]).split()) for repeat in folds]


def forest_scores(task: Task, splits: list[Split]) -> np.ndarray:
    votes = np.empty((len(task.classes), task.classes.max() + 1))
    for train, test in splits:
        forest = RandomForestClassifier(TREES, random_state=0).fit(task.features[train], task.classes[train])
        votes[test] = forest.predict_proba(task.features[test])
    return votes if votes.shape[1] > 2 else np.diff(votes)


def measure(task: Task) -> pd.DataFrame:
    """Error and AUC by method, averaged over the repeats."""
    rows = []
    for splits in repeats(task):
        assessment = assess(gf.FusedSVMCV(**task.layout), task.features, task.classes, splits)
        chances = probabilities(assessment.log_odds)
        pooled = accuracy(chances if chances.shape[1] > 2 else np.diff(chances), task.classes)
        found = {FUSED: assessment.accuracy[FUSED], "by probability": pooled} | assessment.accuracy
        found["random forest"] = accuracy(forest_scores(task, splits), task.classes)
        rows += [{"method": method, "error": each.error, "auc": each.auc} for method, each in found.items()]
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def show(results: dict[str, pd.DataFrame]) -> None:
    mean = pd.concat(results.values()).groupby("method", sort=False).mean()
    rows = [
        [name, *(f"{100 * error:.1f} / {auc:.3f}" for error, auc in table.to_numpy())]
        for name, table in (results | {"**mean**": mean}).items()
    ]
    print_table(["error % / AUC", *mean.index], rows)


def main() -> None:
    for tasks in (FIXED_FOLDS, OTHERS):
        show({f"{cohort} {label}": measure(load(cohort, label)) for cohort, label in tasks})


if __name__ == "__main__":
    main()
