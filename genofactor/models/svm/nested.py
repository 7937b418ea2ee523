"""Honest accuracy: the whole recipe, tuning included, is refitted without each fold and scored on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from genofactor.models.svm.cv import FusedSVMCV
from genofactor.models.svm.folds import Split, make_splits
from genofactor.models.svm.scores import Accuracy, accuracy

FUSED, L1, L2, MAJORITY = "fused SVM", "L1 SVM", "L2 SVM", "majority class"
L1_BUDGETS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)  # λ, for log ratios
L2_COSTS = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0)  # C, for profiles of unit length
INNER_FOLDS = 5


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
    """
    count = classes.max() + 1
    lasso = FusedSVMCV("paper", l1s=L1_BUDGETS, fusions=[np.inf], random_state=model.random_state, device=model.device)
    lasso.set_params(chromosomes=model.chromosomes, positions=model.positions)
    scores = {method: np.empty((len(classes), count if count > 2 else 1)) for method in (FUSED, L1, L2, MAJORITY)}
    kernel, slopes, coefs = _linear_kernel(features), np.empty((len(classes), 1)), []
    for fold, (train, test) in enumerate(splits):
        on_fold(fold)
        known, inner_groups = classes[train], None if groups is None else groups[train]
        fused, sparse = (clone(one).fit(features[train], known, groups=inner_groups) for one in (model, lasso))
        inner = make_splits(INNER_FOLDS, known, inner_groups, model.random_state)
        dense = GridSearchCV(SVC(kernel="precomputed"), {"C": L2_COSTS}, cv=inner).fit(kernel[train][:, train], known)
        scores[FUSED][test] = fused.decision_function(features[test]).reshape(len(test), -1)
        scores[L1][test] = sparse.decision_function(features[test]).reshape(len(test), -1)
        scores[L2][test] = dense.decision_function(kernel[test][:, train]).reshape(len(test), -1)
        slopes[test] = fused.slope_
        coefs.append(fused.coef_)
    sizes = np.bincount(classes)
    scores[MAJORITY][:] = sizes if count > 2 else sizes[1] - sizes[0]
    accuracies = {method: accuracy(each, classes, groups) for method, each in scores.items()}
    return Assessment(scores, accuracies, slopes * scores[FUSED], np.array(coefs))


def selection_shares(model: FusedSVMCV, assessment: Assessment) -> np.ndarray:
    """For each of ``model.regions_``, the share of folds that gave at least half of it weight of the same sign."""
    chromosomes, middles = (
        np.asarray(model.chromosomes),
        np.reshape(model.positions, (model.n_features_in_, -1)).mean(1),
    )
    shares = []
    for region in model.regions_.itertuples():
        inside = (chromosomes == region.chrom) & (middles >= region.start) & (middles <= region.end)
        agree = assessment.coefs[:, getattr(region, "label", 0), inside] * region.weight > 0
        shares.append(np.mean(agree.mean(1) >= 0.5))
    return np.array(shares)


def _linear_kernel(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(0, dtype=float)
    kernel = centred @ centred.T
    return kernel / (kernel.diagonal().mean() or 1.0)
