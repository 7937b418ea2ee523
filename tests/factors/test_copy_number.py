import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from genofactor.factors.copy_number import COPIES, depth_emission, expected_depth, expected_imbalance, state_prior


def shown(purity, ploidy, copies):
    candidate = torch.tensor([[purity], [ploidy]], dtype=torch.float64)
    return [expected(*candidate)[COPIES.index(copies)].item() for expected in (expected_imbalance, expected_depth)]


@pytest.mark.parametrize(
    ("copies", "fraction", "ratio"),
    [((1, 1), 1 / 2, 1), ((0, 1), 1 / 3, 3 / 4), ((0, 2), 1 / 4, 1), ((1, 2), 2 / 5, 5 / 4)],
)
def test_one_tumour_cell_and_one_normal_cell(copies, fraction, ratio):
    assert shown(0.5, 2, copies) == pytest.approx([0.5 - fraction, np.log2(ratio)])


@given(st.floats(0.05, 0.5), st.floats(1.5, 3), st.sampled_from([(0, 1), (1, 1), (0, 2), (1, 2), (0, 0)]))
def test_one_more_of_each_haplotype_in_a_purer_sample_looks_the_same(purity, ploidy, copies):
    shifted = shown(purity / (1 - purity), ploidy + 2, (copies[0] + 1, copies[1] + 1))
    assert shown(purity, ploidy, copies) == pytest.approx(shifted)


def test_a_pure_homozygous_deletion_has_a_finite_depth():
    assert np.isfinite(shown(1, 2, (0, 0))).all()


def test_the_prior_peaks_at_the_ploidy():
    assert [COPIES[state] for state in state_prior(torch.tensor([[2.0], [4.0]])).argmax(1)] == [(1, 1), (2, 2)]


def test_depth_is_student_t_and_missing_depth_says_nothing():
    found = depth_emission(torch.tensor([0.3, 0.3]), torch.tensor([25.0, 0.0]), torch.tensor([0.0, 0.5]))
    expected = stats.t.logpdf([1.5, -1], 4) - stats.t.logpdf(0, 4)
    np.testing.assert_allclose(found, [expected, [0, 0]], atol=1e-6)
