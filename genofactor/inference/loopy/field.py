"""A graph as belief propagation sees it, and the plain torch form of its messages."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor

from genofactor.factors.graph import FactorGraph, FactorGroup
from genofactor.factors.observations import Observations, indicator
from genofactor.inference.semirings import Semiring

Messages = list[list[Tensor]]  # for each bundle and axis, (rows, S, factors) logs, from factor to variable


@dataclass(frozen=True)
class Bundle:
    """All factors of one shape over two variables or more. The factor axis is last, where it vectorises.

    Attributes:
        groups: The groups that it holds, in order.
        table: ``(rows or 1, S1, ..., Sk, factors)`` log-potentials.
        slots: For each axis, ``(S, factors)`` positions among the states of all variables.
    """

    groups: list[FactorGroup]
    table: Tensor
    slots: list[Tensor]

    def cavities(self, beliefs: Tensor, messages: list[Tensor]) -> list[Tensor]:
        """What each variable believes without this factor, shaped to add to the table.

        A state that the factor itself rules out stays ruled out, which changes no belief and avoids ``inf - inf``.
        """
        cavities = []
        for axis, (slots, message) in enumerate(zip(self.slots, messages, strict=True)):
            shape = [len(slots) if other == axis else 1 for other in range(len(self.slots))]
            cavity = beliefs.index_select(1, slots.flatten()).view_as(message) - message.nan_to_num(neginf=0)
            cavities.append(cavity.view(len(beliefs), *shape, slots.shape[1]))
        return cavities

    def send(self, beliefs: Tensor, messages: list[Tensor], semiring: Semiring) -> list[Tensor]:
        """New messages, each with a largest entry of zero."""
        cavities, sent = self.cavities(beliefs, messages), []
        for axis in range(len(cavities)):
            others = [other for other in range(len(cavities)) if other != axis]
            scores = sum((cavities[other] for other in others), self.table)
            message = semiring.reduce(scores, tuple(1 + other for other in others))
            sent.append(message - message.amax(1, keepdim=True).nan_to_num(neginf=0))
        return sent


class Field:
    """Factors over one variable and the evidence as one vector, and all other factors in bundles.

    Attributes:
        unary: ``(rows, slots)`` log-potentials, with a slot for each state of each variable.
        slots: Each array's part of them.
    """

    def __init__(self, graph: FactorGraph, observations: Observations, dtype: torch.dtype) -> None:
        graph.check_potentials()
        self.batch_shape = graph.batch_shape_with(observations)
        self._dtype, self._device = dtype, graph.device
        self.state_counts = {len(array.states) for array in graph.arrays.values()}
        self.slots, end = {}, 0
        for name, array in graph.arrays.items():
            start, end = end, end + len(array) * len(array.states)
            self.slots[name] = slice(start, end)
        self.unary = torch.zeros(prod(self.batch_shape), end, dtype=self._dtype, device=self._device)
        for name, observed in observations.items():
            ruled_out = indicator(observed, len(graph[name].states), self._dtype).flatten(-2)
            self.unary.view(*self.batch_shape, end)[..., self.slots[name]] = ruled_out
        by_shape = defaultdict(list)
        for group in graph.groups.values():
            by_shape[group.table.shape[-len(group.scope) :]].append(group)
        self.bundles = []
        for bundle in (self._bundle(groups) for groups in by_shape.values()):
            if len(bundle.slots) == 1:
                self.unary.index_add_(1, bundle.slots[0].flatten(), bundle.table.flatten(1).expand(len(self.unary), -1))
            elif bundle.table.numel():
                self.bundles.append(bundle)

    def beliefs(self, messages: Messages) -> Tensor:
        """``(rows, slots)`` unnormalised logs."""
        beliefs = self.unary.clone()
        for bundle, sent in zip(self.bundles, messages, strict=True):
            for slots, message in zip(bundle.slots, sent, strict=True):
                beliefs.index_add_(1, slots.flatten(), message.flatten(1))
        return beliefs

    def _bundle(self, groups: list[FactorGroup]) -> Bundle:
        batch = self.batch_shape if any(group.batch_shape for group in groups) else ()
        states = groups[0].table.shape[-len(groups[0].scope) :]
        tables = [g.dense().expand(*batch, g.count, *states).movedim(len(batch), -1).to(self._dtype) for g in groups]
        table = torch.cat(tables, -1).contiguous()
        slots = []
        for axis, count in enumerate(states):
            selections = [(group.scope[axis], group.count) for group in groups]
            first = torch.cat([(self.slots[s.variables.name].start + count * s.index).expand(n) for s, n in selections])
            slots.append((first + torch.arange(count)[:, None]).to(self._device))
        return Bundle(groups, table.view(prod(batch), *table.shape[len(batch) :]), slots)
