"""The proximal solver: restart a step rule until every problem of a batch has a small certified gap."""

from dataclasses import fields, replace

import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.losses import hinge
from genofactor.factors.penalties import Budgets
from genofactor.inference.convex.bounds import feasible, lower_bound
from genofactor.inference.convex.problem import Problem, Scaled, Solution, take
from genofactor.inference.convex.risk import WorstMargin
from genofactor.inference.convex.steps import State, nesterov, primal_dual

SHORTEST_RUN = {primal_dual: 20, nesterov: 8}  # steps between restarts, until a quarter of those so far is more
SMALLEST_OBJECTIVE = 0.01  # the tolerance is relative to the optimum, or to this where the optimum is smaller
HOST_BATCH_VALUES, DEVICE_BATCH_VALUES = 2**18, 2**26  # weights in a batch: to fit a CPU's cache, or 8 GB of a GPU
FEWEST_BATCH_ROWS = 32  # fewer would leave the matrix products waiting for memory


@torch.no_grad()
def solve(
    problem: Problem, *, tol: float, max_steps: int, start: Tensor | None = None, dualise: bool | None = None
) -> Solution:
    """Fit every problem to a relative gap of ``tol``, or as far as ``max_steps`` go.

    Args:
        start: ``(batch, p)`` weights to begin from.
        dualise: Treat TV as a dual variable, which leaves only tensor operations. The default off the CPU.
    """
    on_host = problem.features.device.type == "cpu"
    dualise = (not on_host if dualise is None else dualise) and not isinstance(problem.penalty, Scaled)
    count, probes = len(problem.weights), problem.features.shape[1]
    coef = problem.weights.new_zeros(count, probes) if start is None else start.clone()
    solution = Solution(coef, *coef.new_zeros(4, count))
    size = max(FEWEST_BATCH_ROWS, (HOST_BATCH_VALUES if on_host else DEVICE_BATCH_VALUES) // probes)
    for rows in torch.arange(count, device=coef.device).split(size):
        _descend(problem.take(rows), solution, rows, tol, max_steps, dualise and probes > 1)
    if (
        problem.risk.loss is hinge
        and isinstance(problem.penalty, Budgets)
        and not isinstance(problem.risk, WorstMargin)
    ):
        _widen_margins(problem, solution, tol, max_steps, dualise)
    return solution


def converged(objective: Tensor, gap: Tensor, tol: float) -> Tensor:
    return gap <= tol * (objective.abs() - gap).clamp(min=SMALLEST_OBJECTIVE)


def first_state(problem: Problem, w: Tensor, *, dualise: bool) -> State:
    norm = problem.norm()
    tension = torch.zeros_like(w[:, 1:]) if dualise else None
    return State(
        w,
        torch.zeros_like(norm),
        torch.zeros_like(problem.weights),
        norm,
        torch.ones_like(norm),
        tension,
        dualise * norm / 2,
    )


def sketch(problem: Problem, restarts: int) -> Tensor:
    """``(batch, p)`` rough weights from a few restarts and no certificate, to show an exact solver where to look."""
    w = problem.weights.new_zeros(len(problem.weights), problem.features.shape[1])
    state = first_state(problem, w, dualise=not w.is_cpu and w.shape[1] > 1)
    for _ in range(restarts):
        state = primal_dual(problem, state, SHORTEST_RUN[primal_dual])
    return problem.penalty.prox(state.w, state.primal_step)


def _descend(problem: Problem, solution: Solution, rows: Tensor, tol: float, max_steps: int, dualise: bool) -> None:
    """Fill in these rows of the solution. The host looks at the gaps only at restarts, and drops finished problems."""
    rule = nesterov if problem.risk.curvature and not dualise else primal_dual
    state = first_state(problem, solution.coef[rows], dualise=dualise)
    steps, floor = 0, state.w.new_full((len(rows),), -torch.inf)
    while len(rows) and steps < max_steps:
        run = min(max(SHORTEST_RUN[rule], steps // 4), max_steps - steps)
        state, steps = rule(problem, state, run), steps + run
        w = feasible(problem, state)
        margins = problem.margins(w, state.b)
        objective = problem.risk.total(margins, problem.weights) + problem.penalty.value(w)
        if objective.isnan().any():
            raise InputError("the objective became NaN: the loss and the penalty must be convex, with finite slopes")
        floor = lower_bound(problem, state, margins, floor)
        gap = (objective - floor).relu()
        intercept = (state.b - problem.centre(w @ problem.features.T))[:, 0]
        _write(solution, rows, Solution(w, intercept, objective, gap, torch.full_like(gap, steps)))
        going = (~converged(objective, gap, tol)).nonzero()[:, 0]
        if len(going) < len(rows):
            problem, state, rows, floor = problem.take(going), take(state, going), rows[going], floor[going]


def _widen_margins(problem: Problem, solution: Solution, tol: float, max_steps: int, dualise: bool) -> None:
    """Where the loss is zero, many weights are optimal: take those of the largest margin, scaled to margin 1."""
    rows = (solution.objective <= tol * SMALLEST_OBJECTIVE).nonzero()[:, 0]
    if not len(rows):
        return
    separable = replace(problem.take(rows), weights=problem.weights[rows].sign(), risk=WorstMargin())
    widest = solve(separable, tol=tol, max_steps=max_steps, start=solution.coef[rows], dualise=dualise)
    margin, zero = -widest.objective, torch.zeros_like(widest.gap)
    scaled = Solution(
        widest.coef / margin[:, None], widest.intercept / margin, zero, zero, solution.steps[rows] + widest.steps
    )
    _write(solution, rows[margin >= 1], take(scaled, margin >= 1))


def _write(solution: Solution, rows: Tensor, part: Solution) -> None:
    for field in fields(Solution):
        getattr(solution, field.name)[rows] = getattr(part, field.name)
