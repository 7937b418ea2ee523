"""Labelled copy-number profiles in which a few known regions set the classes apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# The human autosomes in GRCh38, to the nearest megabase.
LENGTHS_MB = (249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133, 114, 107, 102, 90, 83, 80, 59, 64, 47, 51)
# Chromosome, megabases and log2 ratio: the loss of an arm, the gain of an arm, and a focal amplification.
DRIVERS = (("3", 1, 90, -0.5), ("8", 46, 145, 0.45), ("17", 37, 42, 1.2))
DRIVER_CHANCE = {"cured": 0.08, "relapsed": 0.7}
PASSENGERS = 8  # changes per tumour that have nothing to do with its class, on average
PASSENGER_MB, PASSENGER_RATIO = 50.0, 0.45
PURITY = (0.5, 1.0)
NOISE_SD, MISSING_SHARE = 0.15, 0.01


@dataclass(frozen=True, eq=False)
class Cohort:
    """Simulated tumours.

    Attributes:
        probes: ``probe chrom position``.
        values: ``(n, p)`` log2 ratios, a few of them NaN.
        labels: ``sample outcome``.
        truth: ``chrom start end change`` of the regions that differ between the outcomes.
    """

    probes: pd.DataFrame
    values: np.ndarray
    labels: pd.DataFrame
    truth: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """The probe table, with a column for each sample."""
        return self.probes.join(pd.DataFrame(self.values.T, columns=self.labels["sample"].tolist()))


def simulate_cgh(samples: int = 70, probes: int = 3000, *, seed: int = 0) -> Cohort:
    """Two outcomes in equal numbers, on evenly spaced probes. The regions are the same for every seed."""
    rng, edges = np.random.default_rng(seed), np.cumsum([0, *LENGTHS_MB])
    axis = (np.arange(probes) + 0.5) * edges[-1] / probes  # megabases along the whole genome
    chromosome = np.searchsorted(edges, axis) - 1
    outcomes = rng.permutation(np.resize(list(DRIVER_CHANCE), samples))
    values = rng.normal(0, NOISE_SD, (samples, probes))
    for profile, outcome in zip(values, outcomes, strict=True):
        purity = rng.uniform(*PURITY)
        for start, end, change in _changes(DRIVER_CHANCE[outcome], edges, rng):
            profile[slice(*np.searchsorted(axis, [start, end]))] += purity * change
        profile[rng.random(probes) < MISSING_SHARE] = np.nan
    grid = {
        "probe": [f"P{number + 1}" for number in range(probes)],
        "chrom": (chromosome + 1).astype(str),
        "position": np.ceil((axis - edges[chromosome]) * 1e6).astype(int),
    }
    labels = pd.DataFrame({"sample": [f"T{number + 1:03}" for number in range(samples)], "outcome": outcomes})
    truth = [(chrom, start * 10**6, end * 10**6, change) for chrom, start, end, change in DRIVERS]
    return Cohort(pd.DataFrame(grid), values, labels, pd.DataFrame(truth, columns=["chrom", "start", "end", "change"]))


def found_regions(truth: pd.DataFrame, regions: pd.DataFrame) -> int:
    """How many true regions one of ``regions`` overlaps."""
    pairs = (
        truth.astype({"chrom": str})
        .reset_index()
        .merge(regions.astype({"chrom": str}), on="chrom", suffixes=("", "_found"))
    )
    return pairs.query("start <= end_found and start_found <= end")["index"].nunique()


def _changes(driver_chance: float, edges: np.ndarray, rng: np.random.Generator) -> list[tuple[float, float, float]]:
    """One tumour's gains and losses, in megabases along the whole genome."""
    changes = [
        (edges[int(chrom) - 1] + start, edges[int(chrom) - 1] + end, change)
        for chrom, start, end, change in DRIVERS
        if rng.random() < driver_chance
    ]
    for start in rng.uniform(0, edges[-1], rng.poisson(PASSENGERS)):
        end = min(start + rng.exponential(PASSENGER_MB), edges[np.searchsorted(edges, start)])
        changes.append((start, end, rng.choice([-1, 1]) * PASSENGER_RATIO))
    return changes
