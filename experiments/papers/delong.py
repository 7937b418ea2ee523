"""DeLong's test for two ROC curves on the same cases (DeLong, DeLong and Clarke-Pearson, 1988)."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Comparison:
    first_auc: float
    second_auc: float
    z: float

    @property
    def log10_p(self) -> float:
        """Two-sided, as a logarithm: with 100,000 cases p itself underflows."""
        return float((np.log(2) + stats.norm.logsf(abs(self.z))) / np.log(10))


def delong(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> Comparison:
    scores = np.stack([first, second])
    ranks = stats.rankdata(scores, axis=1)
    # A case's rank among all, less its rank in its own class, counts the cases of the other class that it beats.
    positive, negative = (
        (ranks[:, own] - stats.rankdata(scores[:, own], axis=1)) / (~own).sum() for own in (truth, ~truth)
    )
    variance = sum(np.var(placed[0] - placed[1], ddof=1) / placed.shape[1] for placed in (positive, negative))
    aucs = positive.mean(1)
    return Comparison(*aucs, z=(aucs[0] - aucs[1]) / np.sqrt(variance))
