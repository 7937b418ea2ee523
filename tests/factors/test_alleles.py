import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from genofactor.factors.alleles import Calls, Fractions, Reads, allele_emission, beta_binomial
from genofactor.pair import HET, HOM_A, HOM_B

NOISE = {
    name: torch.tensor(value, dtype=torch.float64)
    for name, value in {
        **{"low": 0.1, "high": 0.85, "bias": 0.02, "aa_odds": 1.2, "bb_odds": 0.7, "stray": 0.01},
        **{"hom_sd": 0.03, "het_sd": 0.05, "tails": 6, "carry_over": 0.5},
        **{"hom_dispersion": 0.01, "het_dispersion": 0.003, "baseline_reads": 50},
        **{"false_het": 0.02, "missed_het": 0.1},
    }.items()
}
imbalances = st.floats(0, 0.5).map(lambda value: torch.tensor([[value]], dtype=torch.float64))


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def any_genotype(sites):
    return torch.ones(3, sites, dtype=torch.float64)


@given(st.integers(0, 500), st.integers(0, 500), st.floats(0.001, 0.999), st.floats(2, 5000))
def test_beta_binomial_matches_scipy(ref, alt, mean, concentration):
    expected = stats.betabinom.logpmf(alt, ref + alt, mean * concentration, (1 - mean) * concentration)
    assert beta_binomial(*doubles(ref, alt, mean, concentration)).item() == pytest.approx(expected, abs=1e-6)


def test_array_fractions_are_student_t_around_the_compressed_truth():
    seen = doubles(0.05, 0.4, 0.9)
    chance = Fractions(any_genotype(3), seen, doubles(0.15)).chance(doubles([0], [0.5], [1]), NOISE)
    balanced = 0.1 + 0.75 * 0.52 + 0.5 * 0.15
    expected = stats.t.pdf(seen, 6, [[0.1], [balanced], [0.85]], [[0.03], [0.05], [0.03]])
    np.testing.assert_allclose(chance, expected)


@given(imbalances)
def test_chances_of_all_read_counts_sum_to_one(imbalance):
    alt = torch.arange(41.0, dtype=torch.float64)
    reads = Reads(any_genotype(41), torch.stack([40 - alt, alt]), doubles([20], [12]))
    assert allele_emission(reads, imbalance, NOISE).exp().sum().item() == pytest.approx(1)


@given(imbalances)
def test_chances_of_all_calls_sum_to_one(imbalance):
    calls = Calls(any_genotype(3), torch.tensor([HOM_A, HET, HOM_B]))
    assert allele_emission(calls, imbalance, NOISE).exp().sum().item() == pytest.approx(1)


def test_a_bias_that_the_normal_shares_is_less_evidence_of_imbalance():
    reads = Reads(any_genotype(2), doubles([70, 70], [30, 30]), doubles([100, 140], [100, 60]))
    balanced, imbalanced = allele_emission(reads, doubles([0], [0.2]), NOISE | {"low": 0.001, "high": 0.999})
    even_normal, biased_normal = imbalanced - balanced
    assert even_normal > 2 and biased_normal < 0


def test_homozygosity_says_more_where_the_population_is_mostly_heterozygous():
    calls = Calls(doubles([0.25, 0.98], [0.5, 0.02], [0.25, 0.0]), torch.tensor([HOM_A, HOM_A]))
    retained, lost = allele_emission(calls, doubles([0], [0.5]), NOISE)
    common, rare = lost - retained
    assert common > 0.4 and 0 < rare < 0.02
