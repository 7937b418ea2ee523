"""Honest accuracy: the whole recipe, tuning included, is refitted without each fold and scored on it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from genofactor.models.svm.cv import FusedSVMCV
from genofactor.models.svm.folds import Split, make_splits
from genofactor.models.svm.scores import Accuracy, accuracy

FUSED, L1, L2, MAJORITY = "fused SVM", "L1 SVM", "L2 SVM", "majority class"
L1_BUDGETS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)  # λ, for log ratios
L2_COSTS = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0)  # C, for profiles of unit length
ENOUGH_HELD_OUT = 200  # samples to choose λ by; a large cohort's further folds would only cost time


@dataclass(frozen=True, eq=False)
class Assessment:
    """What nested cross-validation saw.

    Attributes:
        scores: For each method, ``(n, 1)`` held-out scores of class 1, or ``(n, classes)``.
        log_odds: The fused classifier's scores, each calibrated within its own training samples.
        coefs: ``(folds, 1 or classes, p)`` the fused weights fitted without each fold.
    """

    scores: dict[str, np.ndarray]
    accuracy: dict[str, Accuracy]
    log_odds: np.ndarray
    coefs: np.ndarray


def assess(
    model: FusedSVMCV,
    features: np.ndarray,
    classes: np.ndarray,
    splits: list[Split],
    groups: np.ndarray | None = None,
    on_fold: Callable[[int], None] = lambda fold: None,
) -> Assessment:
    """Score ``model`` and the plain baselines on the same folds.

    Args:
        features: ``(n, p)`` with no missing value.
        classes: ``(n,)`` codes from 0.
        splits: Their test rows must hold each sample once.
        on_fold: Told how many folds are done.
    """
    kernel = _linear_kernel(features)

    def fit_without(split: Split) -> tuple[FusedSVMCV, dict[str, np.ndarray]]:
        train, test = split
        seen, known = features[train], classes[train]
        inner = make_splits(model.cv, known, None if groups is None else groups[train], model.random_state)
        fused = clone(model).set_params(cv=inner).fit(seen, known)
        sparse = _l1_svm(model, inner).fit(seen, known)
        dense = GridSearchCV(SVC(kernel="precomputed"), {"C": L2_COSTS}, cv=inner).fit(kernel[train][:, train], known)
        return fused, {
            FUSED: fused.decision_function(features[test]),
            L1: sparse.decision_function(features[test]),
            L2: dense.decision_function(kernel[test][:, train]),
        }

    sizes, slopes, coefs = np.bincount(classes), np.empty((len(classes), 1)), []
    prior = np.tile(sizes if len(sizes) > 2 else np.diff(sizes), (len(classes), 1)).astype(float)
    scores = {method: prior.copy() for method in (FUSED, L1, L2, MAJORITY)}
    with _fold_threads(len(splits)) as pool:
        for (_, test), (fused, held_out) in zip(splits, pool.map(fit_without, splits), strict=True):
            for method, values in held_out.items():
                scores[method][test] = values.reshape(len(test), -1)
            slopes[test] = fused.slope_
            coefs.append(fused.coef_)
            on_fold(len(coefs))
    accuracies = {method: accuracy(each, classes, groups) for method, each in scores.items()}
    return Assessment(scores, accuracies, slopes * scores[FUSED], np.array(coefs))


def selection_shares(model: FusedSVMCV, assessment: Assessment) -> np.ndarray:
    """For each of ``model.regions_``, the share of folds that gave at least half of it weight of the same sign."""
    chromosomes = np.asarray(model.chromosomes)
    middles = np.asarray(model.positions).reshape(len(chromosomes), -1).mean(1)
    shares = []
    for region in model.regions_.itertuples():
        inside = (chromosomes == region.chrom) & (middles >= region.start) & (middles <= region.end)
        agree = assessment.coefs[:, getattr(region, "label", 0), inside] * region.weight > 0
        shares.append(np.mean(agree.mean(1) >= 0.5))
    return np.array(shares)


@contextmanager
def _fold_threads(folds: int) -> Iterator[ThreadPoolExecutor]:
    """Share torch's threads among the folds, since a linear program can use only one."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        min(threads, folds), initializer=torch.set_num_threads, initargs=(max(threads // folds, 1),)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _l1_svm(model: FusedSVMCV, inner: list[Split]) -> FusedSVMCV:
    needed = -(-ENOUGH_HELD_OUT // len(inner[0][1]))
    return FusedSVMCV(
        "paper", cv=inner[:needed], l1s=L1_BUDGETS, fusions=[np.inf], chromosomes=model.chromosomes, device=model.device
    )


def _linear_kernel(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(0, dtype=float)
    kernel = centred @ centred.T
    return kernel / (kernel.diagonal().mean() or 1.0)
