"""Answers for a graph of lone variables, as text: the UAI result format, or a table with names."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from genofactor.inference.posterior import Posterior, require_possible

DIGITS = "{:.10g}".format


def answers(posterior: Posterior, task: str) -> np.ndarray:
    """A row for each case: log10 Z for ``PR``, the chance of every state for ``MAR``, every variable's for ``MAP``."""
    if task == "PR":
        require_possible(posterior.log_partition)
        values = posterior.log_partition[..., None] / math.log(10)
    elif task == "MAR":
        values = torch.cat([posterior.marginals(name) for name in posterior.graph.arrays], -1)
    else:
        values = torch.stack([posterior.map(name) for name in posterior.graph.arrays], -1)
    return np.atleast_2d(values.cpu().numpy())


def uai_lines(posterior: Posterior, task: str, values: np.ndarray) -> Iterator[str]:
    """The task's name, then a line for each case."""
    states = [len(array.states) for array in posterior.graph.arrays.values()]
    if task == "MAR":
        values = np.insert(values, np.cumsum(states) - states, states, axis=1)
    yield task
    for row in values:
        yield " ".join(map(DIGITS, row.tolist() if task == "PR" else [len(states), *row.tolist()]))


def answer_table(posterior: Posterior, task: str, values: np.ndarray, cases: list[str] | None) -> pd.DataFrame:
    """A row for each case, by name or from 1; in it, for each variable under ``MAP`` and each state under ``MAR``."""
    arrays = posterior.graph.arrays
    table = pd.DataFrame({"case": pd.Index(cases or range(1, len(values) + 1)).repeat(values.shape[1])})
    if task == "PR":
        return table.assign(log10_probability=values.ravel())
    counts = np.array([len(array.states) for array in arrays.values()])
    names = np.array(list(arrays), object)
    states = np.array([state for array in arrays.values() for state in array.states], object)
    if task == "MAP":
        chosen = np.where(values < 0, np.array(None), states[counts.cumsum() - counts + values])
        return table.assign(variable=np.tile(names, len(values)), state=chosen.ravel())
    variables = np.tile(names.repeat(counts), len(values))
    return table.assign(variable=variables, state=np.tile(states, len(values)), probability=values.ravel())
