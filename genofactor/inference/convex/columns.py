"""The exact solver for the hinge loss: column generation over signed intervals.

Any w is a non-negative sum of signed interval indicators, each costing its length in L1 and its inner ends in TV. An
optimum needs at most n + 2 of them, so a small LP holds those met so far, and its duals price all the others.
"""

from dataclasses import dataclass

import numpy as np

from genofactor.errors import InputError
from genofactor.inference.convex.column_kernels import (
    block_prefixes,
    gainful_intervals,
    interval_means,
    weighted_rows,
)

TOLERANCE = 1e-9  # on the LP's residuals and prices, and on a loss that counts as zero
COLUMNS_PER_ROUND = 16
IDLE_COLUMNS = 48  # unused intervals kept from one solve for the next
PRIMAL_SIMPLEX, DUAL_SIMPLEX = 4, 1
HIGHS_OPTIONS: dict[str, str | float] = {
    "output_flag": False,
    "presolve": "off",
    "simplex_scale_strategy": 0,  # columns are scaled here, once
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
}


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit, after ``steps`` of its solver. The optimum lies between ``objective − gap`` and ``objective``."""

    coef: np.ndarray
    intercept: float
    objective: float
    gap: float
    steps: int


class IntervalProgram:
    """The fused SVM of one cohort. Each ``solve`` starts from the last, so a path is cheap.

    Rows are the n margins, then L1 and TV. Columns are the n hinge losses, the L1 and TV spent, the margin beyond 1,
    the intercept, then the intervals, each scaled to one unit of L1.

    Args:
        features: ``(n, p)`` C-ordered, never copied.
        signs: ``(n,)`` labels, ±1.
        weights: ``(n,)``; samples of weight 0 get no row.
        bounds: The first probe of each chromosome, then p.
    """

    def __init__(
        self, features: np.ndarray, signs: np.ndarray, weights: np.ndarray, bounds: np.ndarray, *, fit_intercept: bool
    ) -> None:
        import highspy

        self._rows = np.flatnonzero(weights)
        self._signs, self._weights = signs[self._rows], weights[self._rows]
        self._features, self._bounds, self._fit_intercept = features, bounds, fit_intercept
        self._prefixes = block_prefixes(features)
        self._unit = float(np.abs(features[:, :: 1 + features.shape[1] // 100]).mean()) or 1.0  # a typical value
        self._inner = np.ones(features.shape[1] + 1)
        self._inner[bounds] = 0
        self._intervals: dict[tuple[int, ...], None] = {}  # in the order of their columns
        self._rounds = 0
        self._lp = highspy.Highs()
        for option, value in HIGHS_OPTIONS.items():
            self._lp.setOptionValue(option, value)
        self._optimal = highspy.HighsModelStatus.kOptimal
        self._add_fixed_part()

    def solve(self, l1: float, fusion: float, *, budgets: bool = True) -> Fit:
        """The optimum with ``l1`` and ``fusion`` as budgets or else as multipliers."""
        self._rounds, weights = 0, self._weights
        n, strengths, scale = len(weights), np.array([l1, fusion]), weights.max()
        prices, limits = (np.zeros(2), strengths * self._unit) if budgets else (strengths / self._unit, [np.inf] * 2)
        self._pose(np.r_[weights, prices, 0] / scale, np.r_[np.full(n, np.inf), limits, 0])
        values, gain = self._generate(DUAL_SIMPLEX)
        objective = self._lp.getObjectiveValue() * scale
        # No interval gains more than this for each unit of L1, and an optimum spends no more L1 than this.
        gap = gain * scale * (limits[0] if budgets else objective / prices[0] if l1 else values[n])
        if budgets and objective <= TOLERANCE * scale:
            # Many weights have zero loss. Those of the largest margin need the smallest share of both budgets.
            self._pose(np.r_[np.zeros(n + 2), -1], np.r_[np.zeros(n), limits, np.inf])
            values, objective, gap = self._generate(PRIMAL_SIMPLEX)[0], 0.0, 0.0
        coef, scores = self._combine(values[n + 4 :] / (1 + values[n + 2]))
        self._forget_idle(values[n + 4 :])
        intercept = _central_intercept(scores, self._signs, weights) if self._fit_intercept else 0.0
        return Fit(coef, intercept, objective, gap, self._rounds)

    def suggest(self, w: np.ndarray) -> None:
        """Add the heaviest constant stretches of ``(p,)`` weights, such as another solver's."""
        edges = np.union1d(np.flatnonzero(np.diff(w)) + 1, self._bounds)
        levels = w[edges[:-1]]
        intervals = np.column_stack([edges[:-1], edges[1:], np.sign(levels).astype(int)])
        self._add_best(intervals, np.abs(levels) * np.diff(edges))

    def _add_fixed_part(self) -> None:
        n = len(self._signs)
        lower, upper = np.r_[np.ones(n), -np.inf, -np.inf], np.r_[np.full(n, np.inf), 0, 0]
        self._lp.addRows(n + 2, lower, upper, 0, [], [], [])
        rows, zeros = np.arange(n + 2, dtype=np.int32), np.zeros(n + 2)
        self._lp.addCols(n + 2, zeros, zeros, zeros, n + 2, rows, rows, np.r_[np.ones(n), -1, -1])
        self._lp.addCol(0, 0, 0, n, rows[:n], -np.ones(n))
        reach = np.inf if self._fit_intercept else 0
        self._lp.addCol(0, -reach, reach, n, rows[:n], self._signs)

    def _pose(self, costs: np.ndarray, upper: np.ndarray) -> None:
        columns = np.arange(len(costs), dtype=np.int32)
        self._lp.changeColsCost(len(costs), columns, costs)
        self._lp.changeColsBounds(len(costs), columns, np.zeros(len(costs)), upper)

    def _generate(self, strategy: int) -> tuple[np.ndarray, float]:
        """Solve and price until no new interval gains. Returns the LP's variables and the largest gain left."""
        while True:
            self._run(strategy)
            strategy = PRIMAL_SIMPLEX  # new columns leave the basis feasible
            solution = self._lp.getSolution()
            duals = np.array(solution.row_dual)
            drive = weighted_rows(self._features, self._rows, duals[:-2] * self._signs / self._unit)
            intervals, gains = gainful_intervals(drive, self._bounds, max(-duals[-2], 0.0), max(-duals[-1], 0.0))
            if not self._add_best(intervals, gains):
                return np.array(solution.col_value), gains.max(initial=0.0)

    def _run(self, strategy: int) -> None:
        self._rounds += 1
        self._lp.setOptionValue("simplex_strategy", strategy)
        self._lp.run()
        if self._lp.getModelStatus() != self._optimal:  # an inherited basis can be too ill-conditioned to finish from
            self._lp.clearSolver()
            self._lp.setOptionValue("simplex_strategy", DUAL_SIMPLEX)
            self._lp.run()
        if (status := self._lp.getModelStatus()) != self._optimal:
            raise InputError(f"the linear program ended as {status.name}; put the features on one scale")

    def _add_best(self, intervals: np.ndarray, gains: np.ndarray) -> int:
        ranked = map(tuple, intervals[np.argsort(-gains)[: min(COLUMNS_PER_ROUND, (gains > TOLERANCE).sum())]].tolist())
        new = [interval for interval in ranked if interval not in self._intervals]
        if not new:
            return 0
        self._intervals.update(dict.fromkeys(new))
        starts, stops, signs = np.array(new).T.copy()
        columns = np.ones((len(new), len(self._signs) + 2))
        columns[:, :-2] = self._means(starts, stops) * signs[:, None] * self._signs
        columns[:, -1] = (self._inner[starts] + self._inner[stops]) / (stops - starts)
        zeros, entries = np.zeros(len(new)), np.arange(columns.size, dtype=np.int32)
        height = columns.shape[1]
        self._lp.addCols(
            len(new), zeros, zeros, zeros + np.inf, columns.size, entries[::height], entries % height, columns.ravel()
        )
        return len(new)

    def _means(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return interval_means(self._features, self._prefixes, self._rows, starts, stops) / self._unit

    def _combine(self, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``(p,)`` weights that these amounts of the intervals add up to, and their ``(n,)`` scores."""
        used = amounts > TOLERANCE * amounts.max(initial=0.0)
        starts, stops, signs = np.array(list(self._intervals), dtype=np.int64).reshape(-1, 3)[used].T.copy()
        masses, coef = amounts[used] * signs, np.zeros(self._features.shape[1])
        for start, stop, mass in zip(starts, stops, masses / self._unit, strict=True):
            coef[start:stop] += mass / (stop - start)
        return coef, masses @ self._means(starts, stops)

    def _forget_idle(self, amounts: np.ndarray) -> None:
        """Drop all but the most promising unused intervals, since every pivot pays for every column."""
        first = len(self._signs) + 4
        prices = np.array(self._lp.getSolution().col_dual)[first:]
        idle = np.flatnonzero((amounts == 0) & (prices > TOLERANCE))
        dropped = np.sort(idle[np.argsort(prices[idle])[IDLE_COLUMNS:]])
        self._lp.deleteCols(len(dropped), (first + dropped).astype(np.int32))
        intervals = list(self._intervals)
        for index in dropped:
            del self._intervals[intervals[index]]


def _central_intercept(scores: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> float:
    """The middle of the intercepts of least hinge loss, which form a range whenever the classes' pulls cancel."""
    kinks = signs - scores
    order = np.argsort(kinks)
    slopes = (np.cumsum(weights[order]) - weights[signs > 0].sum()) / weights.sum()
    return float(kinks[order[np.searchsorted(slopes, [-TOLERANCE, TOLERANCE]).clip(max=len(order) - 1)]].mean())
