"""The default model on too few clones to give each probe its own rate."""

import numpy as np
import pytest
import torch

from genofactor.models.overlap import few_clones
from genofactor.models.overlap.model import OverlapModel
from genofactor.simulate.clones import map_errors, simulate_clones

L = 40_960
SKEWED_DNA = np.random.default_rng(1).choice(list(b"ACGT"), 30 * L, p=[0.31, 0.19, 0.19, 0.31]).astype("u1").tobytes()


@pytest.fixture(scope="module", params=[30 * L, SKEWED_DNA], ids=["even rates", "skewed rates"])
def library(request):
    return simulate_clones(request.param, seed=11)


def near(library, *places):
    """The fingerprints of the clones that start closest to these places, given in clone lengths."""
    return library.fingerprints.loc[[(library.truth.start - place * L).abs().idxmin() for place in places]]


def test_two_clones_alone_show_a_long_overlap_and_no_false_one(library):
    close, far = (OverlapModel(L).fit(near(library, 5, other)).pairs(0).p_overlap[0] for other in (5.2, 20))
    assert close > 0.9 and far < 0.5


def test_a_handful_in_a_row_is_mapped(library):
    errors = map_errors(OverlapModel(L).fit(near(library, 5, 5.3, 5.6, 6, 6.3, 20)).assemble(), library.truth)
    assert (errors.contigs, errors.alone, errors.big_errors) == (1, 1, 0) and errors.mean_error < 0.15 * L


def test_rates_that_differ_are_not_taken_for_overlaps_as_one_rate_takes_them():
    cells = np.random.default_rng(0).random((6, 500)) < np.linspace(0.05, 0.95, 500)
    assert OverlapModel(L).fit(cells).pairs().empty
    assert len(OverlapModel(L, one_rate=True).fit(cells).pairs(0.99)) == 15


@pytest.mark.parametrize("seed", range(4))
def test_a_few_dozen_clones_make_no_false_sure_call(seed):
    library = simulate_clones(SKEWED_DNA[: 8 * L], coverage=3, failed=0.1, length_spread=0.3, seed=seed)
    table = library.fingerprints.mask(np.random.default_rng(seed).random(library.fingerprints.shape) < 0.1)
    pairs = OverlapModel(library.truth.end - library.truth.start).fit(table).pairs(0)
    a, b = np.triu_indices(len(table), 1)
    true, sound = library.overlaps(a, b), ~library.truth.failed.to_numpy()
    assert (true[pairs.p_overlap > 0.99] > 0).all()
    assert pairs.p_overlap[(true > 0.6 * L) & sound[a] & sound[b]].min() > 0.5


def test_no_likeness_is_the_one_rate_model(base, monkeypatch):
    monkeypatch.setattr(few_clones, "MOST_LIKENESS", 0)
    cells = near(base, 5, 5.5, 6, 15).to_numpy().copy()
    for row in cells:  # equal sums, so that no clone has a sensitivity of its own
        row[np.flatnonzero(row)[280:]] = 0
    models = (OverlapModel(L, 25 * L, miss=0.2, spurious=0.05, one_rate=one).fit(cells) for one in (False, True))
    ours, graphs = (model.posterior(*np.triu_indices(4, 1)).probabilities for model in models)
    torch.testing.assert_close(ours, graphs, atol=1e-3, rtol=0)
