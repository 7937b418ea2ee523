"""Joining profiles to the rows of a label table by sample name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genofactor.columns import listed
from genofactor.errors import InputError

_BARCODE = re.compile(r"TCGA[-._]\w\w[-._]\w{4}[-._](\d\d)", re.IGNORECASE)
_TCGA_NORMAL_TYPES = range(10, 20)
LEAST_MATCHED = 0.5  # of the shorter list of names; fewer means the wrong file or the wrong spelling
SHORTEST_ID = 4  # characters; a shorter shared start is chance


@dataclass(frozen=True)
class NameRule:
    """The part of a name that identifies a sample: the match of ``pattern``, then the first ``length`` characters."""

    length: int | None = None
    pattern: str | None = None

    def keys(self, names: Iterable[str]) -> pd.Index:
        """Names that differ only in letter case, or as R rewrites column names, get one key."""
        try:
            parts = [found[0] if self.pattern and (found := re.search(self.pattern, name)) else name for name in names]
        except re.error as error:
            raise InputError(f"--id-pattern {self.pattern} is no regular expression: {error}") from None
        plain = (re.sub(r"^x(?=\d)", "", part.casefold())[: self.length] for part in parts)
        return pd.Index([re.sub(r"\W", ".", part) for part in plain], dtype=object)


def match_samples(
    samples: np.ndarray, cells: pd.DataFrame, rule: NameRule, notes: list[str]
) -> tuple[pd.Index, pd.Index]:
    """The key of each profile and of each row, from the column of ``cells`` that names most of the profiles.

    A profile that must not be joined has the key ``None``.
    """
    column = max(cells, key=lambda name: _agreement(samples, cells[name], rule))
    names = cells[column].to_numpy(str)
    own, keys = rule.keys(samples), rule.keys(names)
    if rule == NameRule() and own.has_duplicates:  # such as A-1 and A.1, which only their exact spelling tells apart
        own, keys = pd.Index(samples, dtype=object), pd.Index(names, dtype=object)
    types = _sample_types(samples)
    normal, plain = np.isin(types, _TCGA_NORMAL_TYPES), types < 0
    if (borrowed := normal & own.isin(keys[_sample_types(keys) < 0])).any():  # the row names only a patient
        notes.append(f"{borrowed.sum()} matched normals (TCGA sample types 10 to 19) were left out.")
        own = own.where(~borrowed, None)
    matched, unused = own.isin(keys), ~keys.isin(own)
    if len(clash := samples[matched & own.duplicated(keep=False) & plain]):
        raise InputError(f"the profiles {listed(clash, 4)} cannot be told apart: change --id-length or --id-pattern")
    if rule == NameRule():
        candidates = cells.loc[unused, [column]] if matched.any() else cells
        _refuse_near_miss(samples[~matched & ~normal], candidates, samples[plain], by_number=not matched.any())
    if matched.sum() < LEAST_MATCHED * min(len(samples), len(set(names))):
        raise InputError(
            f"only {matched.sum()} of {len(samples)} profiles match a sample here. Unmatched are "
            f"{listed(samples[~matched], 3)}, and column {column!r} has {listed(names[unused], 3)}: "
            "rename them, or join on a part of each name with --id-length or --id-pattern"
        )
    if len(unlabelled := samples[~matched & ~borrowed]):
        notes.append(f"{len(unlabelled)} profiles have no row of labels and were left out: {listed(unlabelled, 3)}.")
    if unused.any():
        notes.append(f"{unused.sum()} rows of labels have no profile: {listed(names[unused], 3)}.")
    return own, keys


def _agreement(samples: np.ndarray, names: pd.Series, rule: NameRule) -> tuple[float, int]:
    """How well a column names the profiles. One that only counts the rows yields to any that does half as well."""
    counts_rows = (pd.to_numeric(names, errors="coerce").diff().iloc[1:] == 1).all()
    return rule.keys(samples).isin(rule.keys(names)).sum() / (1 + counts_rows), names.nunique()


def _sample_types(names: Iterable[str]) -> np.ndarray:
    """The sample type in each TCGA barcode, and −1 for any other name."""
    return np.array([int(code[1]) if (code := _BARCODE.match(name)) else -1 for name in names])


def _refuse_near_miss(samples: np.ndarray, cells: pd.DataFrame, distinct: np.ndarray, *, by_number: bool) -> None:
    """Raise if an option would join most of the profiles or rows that are left over, and keep ``distinct`` names so."""
    offers = []
    for column in cells if len(samples) and len(cells) else ():
        names = cells[column].drop_duplicates().to_numpy(str)
        length = int(min(np.median(np.char.str_len(each)) for each in (samples, names)))
        rules = {f"--id-length {length}": NameRule(length)} if length >= SHORTEST_ID else {}
        if by_number:
            rules[r"--id-pattern '\d+'"] = NameRule(pattern=r"\d+")
        for option, rule in rules.items():
            own, keys = rule.keys(samples), rule.keys(names)
            shared = own.intersection(keys)
            if 2 * len(shared) > min(len(samples), len(names)) and rule.keys(distinct).is_unique:
                example = f"{str(samples[own == shared[0]][0])!r} and {str(names[keys == shared[0]][0])!r}"
                offers.append((len(shared), rule.length or 0, example, option))
    if offers:
        count, _, example, option = max(offers)
        raise InputError(f"{count} samples nearly match a profile, such as {example}: add {option} to join them")
