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
    own = rule.keys(samples)
    column = max(cells, key=lambda name: (own.isin(rule.keys(cells[name])).sum(), cells[name].nunique()))
    names, keys = cells[column].to_numpy(str), rule.keys(cells[column])
    if rule == NameRule() and own.has_duplicates:  # such as A-1 and A.1, which only their exact spelling tells apart
        own, keys = pd.Index(samples, dtype=object), pd.Index(names, dtype=object)
    barcodes = [_BARCODE.match(name) for name in samples]
    normal = np.array([code is not None and int(code[1]) in _TCGA_NORMAL_TYPES for code in barcodes])
    if (borrowed := normal & own.isin(keys) & ~own.isin(keys[[bool(_BARCODE.match(key)) for key in keys]])).any():
        notes.append(f"{borrowed.sum()} matched normals (TCGA sample types 10 to 19) were left out.")
        own = own.where(~borrowed, None)
    matched, other = own.isin(keys), np.array([code is None for code in barcodes])
    if len(clash := samples[matched & own.duplicated(keep=False) & other]):
        raise InputError(f"the profiles {listed(clash, 4)} cannot be told apart: change --id-length or --id-pattern")
    if rule == NameRule():
        _refuse_near_miss(
            samples[~matched & ~normal], cells[~keys.isin(own)], column if matched.any() else None, samples[other]
        )
    if matched.sum() < LEAST_MATCHED * min(len(samples), len(set(names))):
        raise InputError(
            f"only {matched.sum()} of {len(samples)} profiles match a sample here. Unmatched are "
            f"{listed(samples[~matched], 3)}, and column {column!r} has {listed(names[~keys.isin(own)], 3)}: "
            "rename them, or join on a part of each name with --id-length or --id-pattern"
        )
    if (unlabelled := ~matched & own.notna()).any():
        notes.append(
            f"{unlabelled.sum()} profiles have no row of labels and were left out: {listed(samples[unlabelled], 3)}."
        )
    if (unused := ~keys.isin(own)).any():
        notes.append(f"{unused.sum()} rows of labels have no profile: {listed(names[unused], 3)}.")
    return own, keys


def _refuse_near_miss(samples: np.ndarray, cells: pd.DataFrame, column: str | None, distinct: np.ndarray) -> None:
    """Raise if an option would join most of the profiles or rows that are left over, and keep ``distinct`` names so."""
    offers = []
    for name in [column] if column else cells:
        names = cells[name].drop_duplicates().to_numpy(str)
        if not (len(names) and len(samples)):
            continue
        length = int(min(np.median(np.char.str_len(each)) for each in (samples, names)))
        rules = {f"--id-length {length}": NameRule(length)} if length >= SHORTEST_ID else {}
        for option, rule in (rules | ({} if column else {r"--id-pattern '\d+'": NameRule(pattern=r"\d+")})).items():
            own, keys = rule.keys(samples), rule.keys(names)
            if (
                2 * len(shared := own.intersection(keys)) > min(len(samples), len(names))
                and rule.keys(distinct).is_unique
            ):
                example = f"{str(samples[own == shared[0]][0])!r} and {str(names[keys == shared[0]][0])!r}"
                offers.append((len(shared), rule.length or 0, example, option))
    if offers:
        count, _, example, option = max(offers)
        raise InputError(f"{count} samples nearly match a profile, such as {example}: add {option} to join them")
