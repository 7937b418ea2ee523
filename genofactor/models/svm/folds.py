"""Cross-validation folds that keep classes in proportion and a patient's samples together."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from genofactor.errors import InputError

Split = tuple[np.ndarray, np.ndarray]


def make_splits(
    cv: Any, labels: np.ndarray, groups: ArrayLike | None, seed: int | None, *, least: int = 2
) -> list[Split]:
    """Training and test rows. A number of folds is cut to the smallest class, which must have ``least`` members."""
    if isinstance(cv, int | np.integer):
        members = pd.Series(np.arange(len(labels)) if groups is None else np.asarray(groups)).groupby(labels).nunique()
        if members.min() < least:
            unit = "sample" if groups is None else "group"
            raise InputError(
                f"class {str(members.idxmin())!r} has {members.min()} {unit}(s), and cross-validation needs {least}; "
                "leave that class out or merge it with another"
            )
        splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = splitter(min(cv, members.min()), shuffle=True, random_state=seed)
    splits = check_cv(cv, labels, classifier=True).split(labels, labels, groups)
    return [(train, test) for train, test in splits if len(test)]
