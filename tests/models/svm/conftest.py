from types import SimpleNamespace

import pytest

from genofactor.simulate.cgh import simulate_cgh


@pytest.fixture(scope="session")
def small():
    cohort = simulate_cgh(40, 150, seed=1)
    layout = {"chromosomes": cohort.probes["chrom"].to_numpy(), "positions": cohort.probes["position"].to_numpy()}
    return SimpleNamespace(X=cohort.values, y=cohort.labels["outcome"].to_numpy(str), layout=layout)
