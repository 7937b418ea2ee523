"""Evidence files for a graph of lone variables: the UAI format, or a table of named states."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from genofactor.columns import MISSING, listed, refuse_cells
from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph
from genofactor.factors.observations import UNOBSERVED
from genofactor.factors.variables import Variables
from genofactor.io.table import Table, naming, read_table
from genofactor.io.uai import Numbers, read_model_text

MOST_CELLS = 100_000_000  # cases times variables
NOT_OBSERVED = {spelling.casefold() for spelling in (*MISSING, "*")}
CASE_COLUMNS = "id", "case", "sample", "row"


def read_evidence(path: str | Path, graph: FactorGraph) -> dict[str, torch.Tensor]:
    """State indices by variable, for ``infer``: scalars for one case, and ``(cases,)`` with −1 for several.

    A file that holds only numbers is in the UAI format, unless it is named ``.tsv`` or ``.csv``.
    """
    path = Path(path)
    text = read_model_text(path)
    if {".tsv", ".csv"} & set(path.suffixes) or re.search(rb"[^-\d\s]", text):
        with naming(path):
            columns = _named_states(read_table(path), graph, text.split(b"\n"))
    else:
        columns = _uai_states(Numbers(path, text), graph)
    return {name: torch.as_tensor(states).squeeze(0) for name, states in columns.items()}


def _uai_states(numbers: Numbers, graph: FactorGraph) -> dict[str, np.ndarray]:
    """A case is a count, then that many pairs of variable and state. The number of cases may come first."""
    if not numbers.left:
        return {}
    variables = list(graph.arrays.values())
    single = numbers.left == 1 + 2 * numbers.first
    cases = 1 if single else numbers.whole("the number of cases", 1, min(numbers.left, _most_cases(graph)))
    columns = {variables[0].name: np.full(cases, UNOBSERVED)}
    for case in range(cases):
        for _ in range(numbers.whole("the number of observed variables", 0, len(variables))):
            variable = variables[numbers.whole("an observed variable", 0, len(variables) - 1)]
            state = numbers.whole(f"the state of variable {variable.name}", 0, len(variable.states) - 1)
            if variable.name not in columns:
                columns[variable.name] = np.full(cases, UNOBSERVED)
            if columns[variable.name][case] not in (UNOBSERVED, state):
                raise numbers.error(f"variable {variable.name} is given two different states")
            columns[variable.name][case] = state
    numbers.finish("the last case")
    return columns


def _named_states(table: Table, graph: FactorGraph, lines: list[bytes]) -> dict[str, np.ndarray]:
    """A column for each variable and a row for each case; or one case, in the columns ``variable`` and ``state``."""
    names = _Names(list(graph.arrays))
    name_column, state_column = table.find("variable", "node"), table.find("state", "value")
    if name_column and state_column and names.find(name_column) is None:
        states = table.text(state_column)
        cells = [(name, states.iloc[row : row + 1]) for row, name in enumerate(table.text(name_column))]
    else:
        used = [name for name in table.columns if names.find(name) is not None or name.casefold() not in CASE_COLUMNS]
        _refuse_unclear_cases(table, lines, _most_cases(graph))
        cells = list(table.texts(used).items())
    columns = {}
    for written, column in cells:
        if (position := names.find(written)) is None:
            raise table.error(
                f"the model has no variable {listed([written])}; it has {listed(graph.arrays)}. "
                "Give a column for each observed variable, or the columns 'variable' and 'state'"
            )
        variable = graph[names.names[position]]
        if variable.name in columns:
            raise table.error(f"the variable {variable.name!r} is given twice")
        columns[variable.name] = _state_indices(variable, column)
    return columns


def _most_cases(graph: FactorGraph) -> int:
    return MOST_CELLS // len(graph.arrays)


def _refuse_unclear_cases(table: Table, lines: list[bytes], most: int) -> None:
    """A row of bare separators may be a gap or a case, and a wrong guess would shift every later answer."""
    if len(table) > most:
        raise table.error(f"it has {len(table):,} cases, past the limit of {most:,} for this model: split it")
    for number in range(max(table.lines[0] - 1, 1), table.lines[-1] if len(table) > 1 else 0):
        if re.fullmatch(rb"[\t,;]+", lines[number - 1]):
            raise InputError(f"line {number} is empty: remove it, or write NA in it if that case observes nothing")


def _state_indices(variable: Variables, cells: pd.Series) -> np.ndarray:
    names, (codes, written) = _Names(list(variable.states)), pd.factorize(cells)
    found = [names.find(cell) for cell in written]
    unknown = [
        state is None and cell.casefold() not in NOT_OBSERVED for state, cell in zip(found, written, strict=True)
    ]
    refuse_cells(cells, np.array(unknown)[codes], f"is no state of {variable.name!r}, which has {listed(names.names)}")
    return np.array([UNOBSERVED if state is None else state for state in found])[codes]


class _Names:
    """Finds a name as written, or else in another letter case if only one fits: spreadsheets turn True into TRUE."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}
        self._folded: dict[str, int | None] = {}
        for position, name in enumerate(names):
            self._folded[name.casefold()] = None if name.casefold() in self._folded else position

    def find(self, written: str) -> int | None:
        return self._exact.get(written, self._folded.get(written.casefold()))
