import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

from genofactor.factors.hybridization import hybridization, poisson_sites, uniform_placement


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@given(st.floats(0, 40))
def test_site_counts_are_poisson(mean):
    np.testing.assert_allclose(poisson_sites(tensor(mean), 12).exp(), poisson.pmf(range(13), mean), atol=1e-14)


def test_a_clone_reads_zero_only_if_every_site_is_missed_and_nothing_spurious_falls():
    chances = hybridization(tensor([0, 1, 2]), tensor(10), miss=0.2, spurious_rate=np.log(2) / 10).exp()
    np.testing.assert_allclose(chances, [[0.5, 0.5], [0.1, 0.9], [0.02, 0.98]])
    flawless = hybridization(tensor([0, 3]), tensor(10), miss=0.0, spurious_rate=0.0).exp()
    assert flawless.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(("a", "b", "genome"), [(8, 8, 50), (8, 20, 50), (20, 8, 24), (8, 8, 11)])
def test_the_prior_matches_clones_dropped_at_every_position(a, b, genome):
    starts = (np.arange(1500) + 0.5) / 1500
    start_a, start_b = starts[:, None] * (genome - a), starts * (genome - b)
    shared = np.minimum(start_a + a, start_b + b) - np.maximum(start_a, start_b)
    expected = np.histogram(shared, [-np.inf, 0, 2, 4, 6, 8 - 1e-9, np.inf])[0] / shared.size
    prior = uniform_placement(tensor([0, 1, 3, 5, 7, 8]), tensor([a]), tensor([b]), tensor(genome))
    np.testing.assert_allclose(prior.exp(), expected, atol=1.5e-3)
