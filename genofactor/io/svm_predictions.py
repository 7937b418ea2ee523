"""The table of a classifier's predictions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from genofactor.models.svm.scores import predicted, probabilities

DECIMALS = 6


def prediction_table(
    samples: np.ndarray, scores: np.ndarray, log_odds: np.ndarray, classes: Iterable[str]
) -> pd.DataFrame:
    """``sample label score probability``: of the positive class if there are two, else of the predicted one."""
    codes, rows = predicted(scores), np.arange(len(samples))
    shown = codes if scores.shape[1] > 1 else -1
    table = pd.DataFrame({"sample": samples, "label": np.array(list(classes))[codes], "score": scores[rows, shown]})
    return table.assign(probability=probabilities(log_odds)[rows, shown]).round(DECIMALS)
