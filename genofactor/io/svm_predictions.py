"""The table of a classifier's predictions."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from genofactor.io.table import write_table
from genofactor.models.svm.scores import predicted, probabilities


def write_predictions(
    samples: np.ndarray, scores: np.ndarray, classes: Iterable[str], path: Path, *, truth: np.ndarray | None = None
) -> None:
    """``sample label score probability``: of the positive class if there are two, else of the predicted one."""
    codes, rows, names = predicted(scores), np.arange(len(samples)), np.array(list(classes))
    shown = codes if scores.shape[1] > 1 else -1
    table = pd.DataFrame({"sample": samples, "label": names[codes], "score": scores[rows, shown]})
    table["probability"] = probabilities(scores)[rows, shown]
    write_table(table if truth is None else table.assign(truth=names[truth]), path, decimals=6)
