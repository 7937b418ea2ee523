import numpy as np
import pytest

import genofactor as gf
from experiments.accuracy import allelic_data
from experiments.accuracy.allelic_data import ILLUMINA, SNP6

pytestmark = pytest.mark.usefixtures("data")


def called(case):
    calls = gf.call_loh(gf.Pair(case.table))
    return calls.sites["loh"].sort_index().to_numpy() == 1, calls


@pytest.mark.parametrize(
    ("series", "purity", "paired"), [(ILLUMINA, 0.3, True), (ILLUMINA, 0.3, False), (SNP6, 1, True)]
)
def test_labelled_regions_of_arrays_are_found(series, purity, paired):
    case = next(allelic_data.stitched(series, purity))
    loh, _ = called(case if paired else case.tumor_only())
    assert loh[case.minor == 0].mean() > 0.97 and loh[case.minor > 0].mean() < 0.01


def test_the_exome_agrees_with_facets():
    case = allelic_data.stomach()
    loh, calls = called(case)
    assert loh[case.minor == 0].mean() > 0.99 and loh[case.minor > 0].mean() < 0.005
    assert (calls.purity, calls.ploidy) == pytest.approx((0.89, 2.07), abs=0.06)


def test_normal_samples_show_nothing():
    replicate = next(allelic_data.stitched(SNP6, 0))
    exomes = [allelic_data.diluted_stomach(0), allelic_data.stomach_normal()]
    for case in [replicate, replicate.tumor_only(), *exomes, *allelic_data.reference_normals()]:
        loh, calls = called(case)
        assert not np.any(loh) and calls.purity is None
