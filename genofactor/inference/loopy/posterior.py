"""Approximate answers for graphs too wide for elimination. They are exact on trees."""

import warnings
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph, FactorGroup
from genofactor.factors.observations import Observations
from genofactor.factors.variables import Variables
from genofactor.inference.caching import cached_differentiable
from genofactor.inference.general import GeneralPosterior
from genofactor.inference.loopy.field import Field
from genofactor.inference.loopy.propagate import Run, Schedule, propagate, propagate_compiled
from genofactor.inference.posterior import NO_STATE, TopK, require_possible
from genofactor.inference.semirings import MAX, SUM, Semiring, logsumexp, softmax

TIE_NUDGE = 1e-6  # nats; far above the error of settled messages in double precision, and too little to matter


class LoopyPosterior(GeneralPosterior):
    """The posterior by loopy belief propagation: max-product for ``map``, and sum-product for the rest.

    ``log_partition`` and ``entropy`` are the Bethe approximations. Gradients pass through every iteration.

    Args:
        graph: The model.
        observations: Its evidence.
        iterations: The most to run.
        damping: The weight that the old log-message keeps in each iteration.
        tolerance: The relative change in messages that counts as converged. The default suits the dtype. With 0,
            exactly that many iterations run, with no wait for the device and no rerun of ``map`` to settle ties.
        engine: ``"torch"`` runs the plain version on the CPU too, as on every other device.
    """

    def __init__(
        self,
        graph: FactorGraph,
        observations: Observations,
        *,
        iterations: int = 1000,
        damping: float = 0.5,
        tolerance: float | None = None,
        engine: str = "auto",
    ) -> None:
        super().__init__(graph, observations, engine)
        if not 1 <= iterations < torch.inf or not 0 <= damping < 1 or not (tolerance or 0) >= 0:
            raise InputError("loopy inference needs iterations >= 1, 0 <= damping < 1 and tolerance >= 0")
        dtype = torch.promote_types(self._dtype, torch.float32)
        self._field = Field(graph, observations, dtype)
        self._schedule = Schedule(int(iterations), damping, _precision(dtype) if tolerance is None else tolerance)
        self._runs: list[Run] = []

    @property
    def converged(self) -> Tensor:
        """``(...)`` whether the messages behind every answer so far settled; before any, those of sum-product."""
        return self._batched(torch.stack([run.converged for run in self._runs or [self._sums]]).all(0))

    @property
    def iterations(self) -> int:
        """The most iterations that any answer so far took."""
        return max(run.iterations for run in self._runs or [self._sums])

    @cached_differentiable
    def entropy(self) -> Tensor:
        require_possible(self._total)
        expected = sum(
            (self._factor_marginals(group) * group.dense().nan_to_num(neginf=0)).flatten(-len(group.scope) - 1).sum(-1)
            for group in self.graph.groups.values()
        )
        return (self._total.nan_to_num(neginf=0) - expected).to(self._dtype)

    def _map(self, variables: Variables) -> Tensor:
        states = self._of_array(self._max_beliefs, variables).argmax(-1)
        return self._batched(states.masked_fill(self._ruled_out[:, None], NO_STATE))

    def _marginals(self, variables: Variables) -> Tensor:
        return self._probabilities(softmax(self._of_array(self._beliefs, variables).mT.contiguous(), 1).mT)

    def _factor_marginals(self, group: FactorGroup) -> Tensor:
        if len(group.scope) == 1:
            return self._marginals(group.scope[0].variables)[..., group.scope[0].index, :]
        for bundle, joint in zip(self._field.bundles, self._joints(self._field, self._sums), strict=True):
            if group in bundle.groups:
                first = sum(other.count for other in bundle.groups[: bundle.groups.index(group)])
                joint = joint.narrow(-1, first, group.count)
                return self._probabilities(softmax(joint, tuple(range(1, joint.ndim - 1))).movedim(-1, 1))
        return self._field.unary.new_zeros(*self._field.batch_shape, 0, *group.table.shape[-len(group.scope) :])

    def _total_given(self, observations: Observations) -> Tensor:
        field = Field(self.graph, observations, self._field.unary.dtype)
        return self._bethe(field, self._run(field, SUM, self._schedule))

    def _sample(self, variables: Variables, count: int, generator: torch.Generator | None) -> Tensor:
        raise InputError("loopy belief propagation cannot draw joint samples: use method='auto'")

    def _top_k(self, variables: Variables, k: int) -> TopK:
        raise InputError("loopy belief propagation cannot rank joint assignments: use method='auto'")

    @cached_differentiable
    def _sums(self) -> Run:
        self._runs.append(self._run(self._field, SUM, self._schedule))
        return self._runs[-1]

    @cached_differentiable
    def _beliefs(self) -> Tensor:
        return self._field.beliefs(self._sums.messages)

    @cached_differentiable
    def _total(self) -> Tensor:
        return self._bethe(self._field, self._sums)

    @cached_property
    def _impossible(self) -> Tensor:
        return self._empty_rows(self._beliefs)

    @cached_property
    def _ruled_out(self) -> Tensor:
        return self._empty_rows(self._max_beliefs)

    @cached_property
    @torch.no_grad()
    def _max_beliefs(self) -> Tensor:
        """Tied variables could each choose from a different best assignment, so ties get a fixed nudge and a rerun."""
        run = self._run(self._field, MAX, self._schedule)
        beliefs = self._field.beliefs(run.messages)
        margin = _precision(beliefs.dtype)
        parts = (self._of_array(beliefs, array) for array in self.graph.arrays.values())
        tied = (((part > part.amax(-1, keepdim=True) - margin).sum(-1) > 1).any() for part in parts)
        if self._schedule.tolerance and any(tied):
            field = Field(self.graph, self.observations, torch.float64)
            field.unary += TIE_NUDGE * self._preferences().to(self._device)
            run = self._run(field, MAX, replace(self._schedule, tolerance=_precision(torch.float64)))
            beliefs = field.beliefs(run.messages)
        self._runs.append(run)
        return beliefs

    def _preferences(self) -> Tensor:
        """``(slots,)`` random, so that no two assignments tie, but favouring lower states, as the exact engines do."""
        generator = torch.Generator().manual_seed(0)
        shapes = ((len(array), len(array.states)) for array in self.graph.arrays.values())
        draws = (torch.rand(shape, generator=generator, dtype=torch.float64) for shape in shapes)
        return torch.cat([draw.sort(descending=True).values.flatten() for draw in draws])

    def _run(self, field: Field, semiring: Semiring, schedule: Schedule) -> Run:
        run = propagate_compiled(field, semiring, schedule) if self._compiled else None
        run = run or propagate(field, semiring, schedule)
        if schedule.tolerance and not run.converged.all():
            message = f"loopy inference did not converge in {run.iterations} iterations: allow more, or damp more"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return run

    def _bethe(self, field: Field, run: Run) -> Tensor:
        """``(...)`` Σ log Z of each factor + Σ (1 − degree) log Z of each variable."""
        beliefs = field.beliefs(run.messages).double()
        degrees = beliefs.new_zeros(beliefs.shape[1])
        for slots in (slots for bundle in field.bundles for slots in bundle.slots):
            degrees.index_add_(0, slots[0], degrees.new_ones(slots.shape[1]))
        total = beliefs.new_zeros(len(beliefs))
        for joint in self._joints(field, run):
            total = total + logsumexp(joint.double(), tuple(range(1, joint.ndim - 1))).sum(-1)
        for array in self.graph.arrays.values():
            own = logsumexp(self._of_array(beliefs, array), -1)
            total = total + (own - self._of_array(degrees[None], array)[..., 0] * own.nan_to_num(neginf=0)).sum(-1)
        return total.masked_fill(total == -torch.inf, -torch.inf).view(field.batch_shape)

    @staticmethod
    def _joints(field: Field, run: Run) -> list[Tensor]:
        """For each bundle, unnormalised log-beliefs in the shape of its table."""
        beliefs, pairs = field.beliefs(run.messages), zip(field.bundles, run.messages, strict=True)
        return [sum(bundle.cavities(beliefs, sent), bundle.table) for bundle, sent in pairs]

    def _empty_rows(self, beliefs: Tensor) -> Tensor:
        """``(rows,)`` where some variable has no state left. Without batch axes, that is an error."""
        parts = (self._of_array(beliefs.detach(), array) for array in self.graph.arrays.values())
        lowest = torch.stack([part.mT.contiguous().amax(1).amin(1) for part in parts]).amin(0)
        require_possible(self._batched(lowest))
        return lowest == -torch.inf

    def _probabilities(self, by_row: Tensor) -> Tensor:
        impossible = self._impossible.view(-1, *[1] * (by_row.ndim - 1))
        return self._batched(by_row.masked_fill(impossible, 0)).to(self._dtype)

    def _of_array(self, values: Tensor, variables: Variables) -> Tensor:
        return values[:, self._field.slots[variables.name]].unflatten(1, (len(variables), -1))

    def _batched(self, by_row: Tensor) -> Tensor:
        return by_row.reshape(self._field.batch_shape + by_row.shape[1:])


def _precision(dtype: torch.dtype) -> float:
    """The least relative change in a message that rounding does not explain."""
    return torch.finfo(dtype).eps ** 0.75
