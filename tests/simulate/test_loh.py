import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genofactor.simulate.loh import simulate_loh


def test_the_papers_scenario_has_its_regions_and_error_rates():
    simulated = simulate_loh(noise="medium", kind="copy-neutral")
    table, regions = simulated.table, simulated.regions
    assert len(regions) == 50
    assert regions["sites"].between(20, 100).sum() == 25
    assert (regions["sites"] == regions["chrom"].map(table["chrom"].value_counts()).astype(int)).sum() == 3
    assert (table["tumor"] != "NoCall").mean() == pytest.approx(0.936, abs=0.002)
    informative = (table["normal"] == "AB") & (table["tumor"] != "NoCall")
    assert (table["tumor"][informative & ~simulated.loh] != "AB").mean() == pytest.approx(0.107, abs=0.005)
    assert (table["tumor"][informative & simulated.loh] == "AB").mean() == pytest.approx(0.01, abs=0.003)


@given(st.integers(1000, 30_000), st.integers(0, 2**31))
def test_regions_are_apart_and_match_the_sites_at_any_size(sites, seed):
    simulated = simulate_loh(sites, seed=seed)
    table, inside = simulated.table, np.zeros(sites, dtype=int)
    for region in simulated.regions.itertuples():
        inside += (table["chrom"] == region.chrom) & table["pos"].between(region.start, region.end)
    assert np.array_equal(inside, simulated.loh)


def test_another_tumour_seed_changes_only_the_tumours_calls():
    one, other = simulate_loh(2000, noise="high"), simulate_loh(2000, noise="high", tumor_seed=1)
    pd.testing.assert_frame_equal(one.table.drop(columns="tumor"), other.table.drop(columns="tumor"))
    assert (one.table["tumor"] != other.table["tumor"]).any()
