"""One two-class task, and how it is handed to the solvers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.losses import LOSSES, Loss
from genofactor.inference.convex.columns import IntervalProgram
from genofactor.inference.convex.problem import BatchPenalty, Problem
from genofactor.inference.convex.risk import Risk
from genofactor.models.svm.layout import Layout


@dataclass(frozen=True, eq=False)
class Task:
    """Samples to be told apart.

    Attributes:
        features: ``(n, p)`` in the layout's order, with no missing value.
        signs: ``(n,)`` labels, ±1.
        weights: ``(n,)`` sample weights times class weights.
    """

    features: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    layout: Layout
    fit_intercept: bool
    device: torch.device

    def program(self, weights: np.ndarray) -> IntervalProgram:
        return IntervalProgram(self.features, self.signs, weights, self.layout.bounds, fit_intercept=self.fit_intercept)

    def problem(self, weights: np.ndarray, loss: Loss, penalty: BatchPenalty) -> Problem:
        """The batch of problems with these ``(batch, n)`` sample weights."""
        signs = self.tensor(self.signs)
        return Problem(self._device_features, signs, self.tensor(weights), Risk(loss), penalty, self.fit_intercept)

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)

    def column(self, values: ArrayLike) -> Tensor:
        """``(batch, 1)`` strengths of a penalty."""
        return self.tensor(np.array(values, dtype=float).reshape(-1, 1))

    @cached_property
    def _device_features(self) -> Tensor:
        return self.tensor(self.features)


def named_loss(loss: str | Loss) -> Loss:
    if callable(loss):
        return loss
    if loss not in LOSSES:
        raise InputError(f"loss must be a function of the margins or one of {', '.join(LOSSES)}, not {loss!r}")
    return LOSSES[loss]


def balanced(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """``(n,)`` weights with the same sum, shared equally among the classes that have any."""
    codes = np.unique(classes, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    return weights * (weights.sum() / np.count_nonzero(totals)) / np.where(totals > 0, totals, 1)[codes]
