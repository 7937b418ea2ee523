import numpy as np
import pytest

from genofactor.errors import InputError
from genofactor.simulate.allelic import simulate_allelic


def test_reads_follow_the_copy_numbers():
    tumor = simulate_allelic(20_000, purity=0.5, depth=400)
    table = tumor.table
    normal, reads = table.normal_ref + table.normal_alt, table.tumor_ref + table.tumor_alt
    heterozygous, imbalance = (table.normal_alt / normal - 0.5).abs() < 0.2, (table.tumor_alt / reads - 0.5).abs()
    deleted, neutral = (tumor.loh & (tumor.major == major) for major in (1, 2))
    assert imbalance[heterozygous & deleted].mean() == pytest.approx(1 / 6, abs=0.01)
    assert imbalance[heterozygous & neutral].mean() == pytest.approx(1 / 4, abs=0.01)
    assert reads[deleted].mean() / reads[neutral].mean() == pytest.approx(3 / 4, abs=0.02)
    assert tumor.inherited.any() and not heterozygous[tumor.inherited].any()


def test_a_seed_is_one_tumour_at_any_purity_and_in_any_kind():
    one, other = simulate_allelic(2000, purity=0.2), simulate_allelic(2000, purity=0.9, kind="fractions")
    assert one.segments.equals(other.segments) and one.table.equals(simulate_allelic(2000, purity=0.2).table)
    np.testing.assert_array_equal(one.segments["major"].repeat(one.segments["sites"]), one.major)
    assert not one.segments.equals(simulate_allelic(2000, seed=1).segments)


def test_a_percentage_is_refused_as_a_purity():
    with pytest.raises(InputError, match="purity from 0 to 1"):
        simulate_allelic(purity=40)
