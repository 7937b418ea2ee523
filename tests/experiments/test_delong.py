import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from experiments.papers.delong import delong


def test_areas_match_scikit_learn_and_the_variance_matches_a_bootstrap():
    rng = np.random.default_rng(0)
    truth, shared = np.arange(400) < 150, rng.normal(size=400)
    first, second = ((shift * truth + shared + rng.normal(size=400)).round() for shift in (2, 1.5))
    found = delong(truth, first, second)
    assert (found.first_auc, found.second_auc) == pytest.approx([roc_auc_score(truth, s) for s in (first, second)])
    resamples = rng.integers(400, size=(300, 400))
    spread = np.std([roc_auc_score(truth[i], first[i]) - roc_auc_score(truth[i], second[i]) for i in resamples])
    assert found.z == pytest.approx((found.first_auc - found.second_auc) / spread, rel=0.1)
