"""The fused SVM as general solvers see it: one variable for each probe and for each pair of neighbours."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def differences(chromosomes: np.ndarray) -> sparse.csr_array:
    """The matrix that takes weights to their steps between neighbours."""
    identity, linked = (
        sparse.eye_array(len(chromosomes), format="csr"),
        np.flatnonzero(chromosomes[1:] == chromosomes[:-1]),
    )
    return identity[linked + 1] - identity[linked]


def full_lp(
    features: np.ndarray,
    signs: np.ndarray,
    chromosomes: np.ndarray,
    l1: float,
    fusion: float,
    *,
    weights: np.ndarray | None = None,
    fit_intercept: bool = False,
    budgets: bool = True,
) -> float:
    """The optimum by scipy's ``linprog``, over w⁺, w⁻, steps up, steps down, hinge losses and the intercept."""
    (n, p), steps = features.shape, differences(chromosomes)
    m, signed = steps.shape[0], sparse.csr_array(signs[:, None] * features)
    spent = np.zeros((2, 2 * p + 2 * m + n + 1))
    spent[0, : 2 * p] = spent[1, 2 * p : 2 * p + 2 * m] = 1
    cost = np.r_[np.zeros(2 * p + 2 * m), np.ones(n) if weights is None else weights, 0]
    margins = sparse.hstack([signed, -signed, sparse.csr_array((n, 2 * m)), sparse.eye_array(n), signs[:, None]])
    result = linprog(
        cost if budgets else cost + [l1, fusion] @ spent,
        A_ub=sparse.vstack([-margins, spent * budgets]),
        b_ub=np.r_[-np.ones(n), l1, fusion],
        A_eq=sparse.hstack([steps, -steps, -sparse.eye_array(m), sparse.eye_array(m), sparse.csr_array((m, n + 1))]),
        b_eq=np.zeros(m),
        bounds=[(0, None)] * (len(cost) - 1) + [(None, None) if fit_intercept else (0, 0)],
    )
    return result.fun


def clarabel(features: np.ndarray, signs: np.ndarray, chromosomes: np.ndarray, l1: float, fusion: float) -> float:
    """The optimum by cvxpy."""
    import cvxpy as cp

    w = cp.Variable(features.shape[1])
    loss = cp.sum(cp.pos(1 - (signs[:, None] * features) @ w))
    return cp.Problem(cp.Minimize(loss), [cp.norm1(w) <= l1, cp.norm1(differences(chromosomes) @ w) <= fusion]).solve(
        "CLARABEL", max_threads=1
    )
