import pytest
import torch

from genofactor.models.overlap.model import OverlapModel
from genofactor.simulate.clones import BASE_CLONE_LENGTH, simulate_clones


@pytest.fixture(scope="session")
def base():
    return simulate_clones(seed=0)


@pytest.fixture(scope="session")
def base_model(base):
    return OverlapModel(BASE_CLONE_LENGTH).fit(base.fingerprints)


@pytest.fixture(scope="session")
def saturating():
    """A noise with no closed form: the signal grows ever more slowly, and 3% of cells always fail."""

    def noise(site_counts, clone_length):
        hit = 0.02 + 0.95 * site_counts**2 / (0.5 + site_counts**2)
        return torch.stack([1 - hit, hit], -1).log()

    return noise
