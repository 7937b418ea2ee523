"""Grids of fits for cross-validation: each cell on every fold, and last on all the samples."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genofactor.factors.losses import Loss, hinge
from genofactor.factors.penalties import Budgets, FusedLasso, Penalty
from genofactor.inference.convex.problem import Problem, Scaled
from genofactor.inference.convex.solve import solve
from genofactor.models.svm.task import Task

# The averaged recipe's grids are for probes about 1 Mb apart; fusion follows the number of probes from there.
REFERENCE_PROBES = 3000
BROAD_FUSIONS = (2.0, 8.0)  # ρ: TV against L1
BROAD_COSTS = (0.5, 4.0, 32.0)  # C: the ridge is 1/C on profiles of unit length
BROAD_SPARSITIES = (0.4, 0.2, 0.1, 0.05, 0.02)  # α: shares of the multiplier that leaves no weight
FOCAL_BUDGETS = (0.25, 0.5, 1.0, 2.0)  # λ, over the spread of a value
FOCAL_FUSIONS = (2.0, 0.25)  # μ/λ

TOLERANCE, MAX_STEPS = 1e-3, 5000  # of the proximal solver; a candidate that is still short stays usable
EXTINCT, MAX_NEWTON_STEPS = 1e-3, 20  # weights count as gone once the proximal map has shrunk them this far


@dataclass(frozen=True, eq=False)
class Candidates:
    """Fits of a grid.

    Attributes:
        cells: A row of parameters for each.
        coef: ``(cells, p)`` weights fitted to all the samples.
        intercept: ``(cells,)`` likewise.
        scores: ``(cells, folds + 1, n)`` of every sample under every fit.
    """

    cells: pd.DataFrame
    coef: np.ndarray
    intercept: np.ndarray
    scores: np.ndarray

    def __add__(self, other: "Candidates") -> "Candidates":
        arrays = (
            np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("coef", "intercept", "scores")
        )
        return Candidates(pd.concat([self.cells, other.cells], ignore_index=True), *arrays)


def budget_candidates(task: Task, folds: np.ndarray, budgets: np.ndarray, loss: Loss) -> Candidates:
    """The paper's model at ``(cells, 2)`` budgets, for ``(folds + 1, n)`` sample weights."""
    cells = pd.DataFrame({"family": "budget", "l1": budgets[:, 0], "fusion": budgets[:, 1]})
    if loss is not hinge or task.device.type != "cpu":
        l1, fusion = (task.column(np.repeat(column, len(folds))) for column in budgets.T)
        weights = np.tile(folds, (len(cells), 1))
        return _solved(task.problem(weights, loss, Budgets(l1, fusion, task.layout.chains)), cells)
    scores = np.empty((len(cells), *folds.shape))
    for fold, weights in enumerate(folds):
        program = task.program(weights)
        fits = [program.solve(l1, fusion) for l1, fusion in budgets]
        coef, intercept = np.array([fit.coef for fit in fits]), np.array([fit.intercept for fit in fits])
        scores[:, fold] = coef @ task.features.T + intercept[:, None]
    return Candidates(cells, coef, intercept, scores)


def focal_candidates(task: Task, folds: np.ndarray) -> Candidates:
    """Hinge fits with small budgets, which keep a one-gene signal that the broad ones would smooth away."""
    ratios, l1 = np.array(list(product(FOCAL_FUSIONS, FOCAL_BUDGETS))).T
    spread = np.sqrt(_squared_radii(task, folds[-1:])[0] / task.features.shape[1])
    budgets = np.column_stack([l1, l1 * np.minimum(ratios / _density(task), 2)]) / spread
    cells = pd.DataFrame({"family": "focal", "l1": l1, "fusion": ratios})
    return replace(budget_candidates(task, folds, budgets, hinge), cells=cells)


def broad_candidates(task: Task, folds: np.ndarray, loss: Loss, penalty: Penalty | None) -> Candidates:
    """Fits of ``loss + ‖w‖²/(2C) + α·T·(‖w‖₁ + ρ·TV)``, or with ``penalty`` in place of the bracket."""
    fusions = BROAD_FUSIONS if penalty is None else (np.nan,)
    cells = pd.DataFrame(
        product(["broad"], BROAD_COSTS, fusions, BROAD_SPARSITIES), columns=["family", "C", "fusion", "l1"]
    )

    def posed(weights: np.ndarray, strength: Tensor, fusion: np.ndarray, ridge: np.ndarray) -> Problem:
        if penalty is not None:
            return task.problem(weights, loss, Scaled(penalty, strength, task.column(ridge), task.layout.order))
        tv = strength * task.column(fusion * _density(task))
        return task.problem(weights, loss, FusedLasso(strength, tv, task.layout.chains, task.column(ridge)))

    weights, ones = np.tile(folds, (len(fusions), 1)), np.ones(len(fusions) * len(folds))
    top = _extinguishing(posed(weights, task.column(ones), np.repeat(fusions, len(folds)), 0 * ones))
    tops = top.view(len(fusions), 1, -1).expand(len(BROAD_COSTS), -1, len(BROAD_SPARSITIES), -1).reshape(-1, 1)
    rows = cells.loc[cells.index.repeat(len(folds))]
    ridge = np.tile(_squared_radii(task, folds), len(cells)) / rows["C"].to_numpy()
    problem = posed(np.tile(folds, (len(cells), 1)), tops * task.column(rows["l1"]), rows["fusion"].to_numpy(), ridge)
    return _solved(problem, cells)


def _solved(problem: Problem, cells: pd.DataFrame) -> Candidates:
    found = solve(problem, tol=TOLERANCE, max_steps=MAX_STEPS)
    scores = found.coef @ problem.features.T + found.intercept[:, None]
    coef, intercept, scores = (part.unflatten(0, (len(cells), -1)) for part in (found.coef, found.intercept, scores))
    return Candidates(cells, *(part.numpy(force=True) for part in (coef[:, -1].clone(), intercept[:, -1], scores)))


def _extinguishing(problem: Problem) -> Tensor:
    """``(batch, 1)`` T, the least multiple of the penalty under which w = 0 is optimal, by Dinkelbach's iteration."""
    drive = -problem.gradients(problem.weights * problem.risk.pull(torch.zeros_like(problem.weights)))[0]
    multiple, left = drive.new_zeros(len(drive), 1), drive
    for _ in range(MAX_NEWTON_STEPS):
        going = left.norm(dim=-1) > EXTINCT * drive.norm(dim=-1)
        if not going.any():
            break
        ratio = ((drive * left).sum(-1) / problem.penalty.value(left)).nan_to_num(0.0, posinf=0.0)
        multiple = torch.maximum(multiple, (ratio * going)[:, None])
        left = problem.penalty.prox(drive, multiple)
    return multiple


def _squared_radii(task: Task, folds: np.ndarray) -> np.ndarray:
    """``(folds,)`` the weighted mean squared distance of a profile from the weighted mean profile."""
    shares = folds / folds.sum(1, keepdims=True)
    lengths = np.einsum("ij,ij->i", task.features, task.features, dtype=float)
    radii = shares @ lengths - np.square(shares @ task.features).sum(1)
    return np.where(radii > 0, radii, 1.0)


def _density(task: Task) -> float:
    return max(task.layout.probes, 1) / REFERENCE_PROBES
