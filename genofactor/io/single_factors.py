"""A graph as other programs take it: single variables, and single tables of potentials that are not logarithms."""

from dataclasses import dataclass

import numpy as np

from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph

LARGEST_LOG = 690.0  # e^690 is near 1e300, about the last number that a double holds


@dataclass(frozen=True)
class SingleFactor:
    """Potentials with an axis for each of some distinct variables, which are numbered as in ``single_variables``."""

    scope: tuple[int, ...]
    values: np.ndarray


def single_variables(graph: FactorGraph) -> list[tuple[str, tuple[str, ...]]]:
    """Each variable's name and states, array by array. The members of an array ``z`` are ``z[0]``, ``z[1]``, ..."""
    return [
        (name if array.scalar else f"{name}[{position}]", array.states)
        for name, array in graph.arrays.items()
        for position in range(len(array))
    ]


def single_factors(graph: FactorGraph) -> list[SingleFactor]:
    if graph.batch_shape:
        raise InputError(f"only one model can be written, and the tables have the batch axes {graph.batch_shape}")
    graph.check_potentials()
    first = dict(zip(graph.arrays, np.cumsum([0, *map(len, graph.arrays.values())]).tolist(), strict=False))
    factors: list[SingleFactor] = []
    for name, group in graph.groups.items():
        tables = group.dense().detach().cpu().double()
        if (tables.flatten(1).amax(1).nan_to_num(neginf=0).abs() > LARGEST_LOG).any():
            raise InputError(f"the potentials of {name!r} do not fit a double: subtract each table's largest logarithm")
        members = [(first[member.variables.name] + member.index).expand(group.count).tolist() for member in group.scope]
        values = np.broadcast_to(tables.exp().numpy(), (group.count, *tables.shape[1:]))
        factors += map(_distinct, zip(*members, strict=True), values)
    return factors


def _distinct(scope: tuple[int, ...], values: np.ndarray) -> SingleFactor:
    """A variable that occurs twice keeps the diagonal."""
    distinct = tuple(dict.fromkeys(scope))
    return SingleFactor(distinct, np.einsum(values, list(map(distinct.index, scope)), range(len(distinct))))
