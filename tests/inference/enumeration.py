"""Random small graphs, and their answers by listing every assignment."""

import itertools

import numpy as np
import torch
from hypothesis import strategies as st

import genofactor as gf


def random_graph(seed, *, batch=(), spread=1.0, zeros=0.15):
    """Arrays and lone variables under factors of one to three, with repeats, shared tables and impossible entries."""
    rng = np.random.default_rng(seed)
    graph = gf.FactorGraph()
    arrays = [graph.variables("a", 3, int(rng.integers(2, 4))), graph.variables("b", 2, int(rng.integers(1, 4)))]
    lone = graph.variable("c", 2)
    for number in range(rng.integers(1, 6)):
        count = int(rng.integers(1, 4))
        chosen = [arrays[i] for i in rng.integers(2, size=rng.integers(1, 4))]
        scope = [array[rng.integers(len(array), size=count)] for array in chosen] + [lone] * (rng.random() < 0.3)
        states = [len(graph.select(member).variables.states) for member in scope]
        table = spread * rng.normal(size=(*(batch if rng.random() < 0.6 else ()), rng.choice([1, count]), *states))
        table[rng.random(table.shape) < zeros / len(scope) / count] = -np.inf
        graph.add(f"f{number}", torch.tensor(table), *scope)
    evidence = {
        name: torch.tensor(rng.integers(-2 * len(array.states), len(array.states), size=(*batch, len(array))))
        for name, array in zip("ab", arrays, strict=True)
    }
    return graph, evidence


seeds = st.integers(0, 2**32)


class Enumeration:
    """`scores` is (..., assignments), and `states[name]` is (assignments, variables)."""

    def __init__(self, graph, evidence=None):
        self.graph = graph
        ranges = [range(len(array.states)) for array in graph.arrays.values() for _ in range(len(array))]
        columns = torch.tensor(list(itertools.product(*ranges))).split(
            [len(array) for array in graph.arrays.values()], 1
        )
        self.states = dict(zip(graph.arrays, columns, strict=True))
        self.scores = self.score(self.states)
        for name, observed in (evidence or {}).items():
            self.scores = self.scores + self.agrees(name, observed).double().log()
        self.log_partition = self.scores.logsumexp(-1)
        self.probabilities = self.scores.softmax(-1).nan_to_num()

    def score(self, states):
        """(..., n) summed factors of (n, variables) assignments."""
        total = torch.zeros(len(next(iter(states.values()))), dtype=torch.float64)
        for group in self.graph.groups.values():
            factor = torch.arange(group.count) % group.table.shape[-len(group.scope) - 1]
            total = total + group.dense()[(..., factor, *self._scope_states(group, states))].sum(-1)
        return total

    def agrees(self, name, observed):
        return ((observed[..., None, :] < 0) | (observed[..., None, :] == self.states[name])).all(-1)

    def marginals(self, name):
        one_hot = torch.nn.functional.one_hot(self.states[name], len(self.graph[name].states)).double()
        marginals = torch.einsum("...n,nvs->...vs", self.probabilities, one_hot)
        return marginals.squeeze(-2) if self.graph[name].scalar else marginals

    def factor_marginals(self, name):
        group = self.graph.group(name)
        shape = group.table.shape[-len(group.scope) :]
        flat = np.ravel_multi_index([s.numpy() for s in self._scope_states(group, self.states)], shape)
        one_hot = torch.nn.functional.one_hot(torch.tensor(flat), shape.numel()).double()
        return torch.einsum("...n,nfs->...fs", self.probabilities, one_hot).unflatten(-1, shape)

    def index(self, answer):
        """Which assignment `answer(name)` spells, array by array."""
        index = 0
        for name, array in self.graph.arrays.items():
            states = answer(name)
            for column in [states] if array.scalar else states.unbind(-1):
                index = index * len(array.states) + column
        return index

    @staticmethod
    def _scope_states(group, states):
        return [states[member.variables.name][:, member.index.expand(group.count)] for member in group.scope]
