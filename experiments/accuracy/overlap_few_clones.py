"""Small libraries, on random DNA and on E. coli: the default model beside the one-rate model."""

from collections.abc import Iterator

import numpy as np

from experiments.measuring import print_table
from experiments.overlap_scores import calibration_error, ecoli
from genofactor.models.overlap.model import OverlapModel
from genofactor.simulate.clones import BASE_CLONE_LENGTH, CloneLibrary, simulate_clones

SIZES = ((2, 4, 100), (5, 4, 40), (20, 8, 20), (40, 15, 10), (60, 8, 10))  # clones, genome in clone lengths, runs
FIRST_SEED = 1000


def library(clones: int, span: int, real: bool, seed: int) -> CloneLibrary:
    length = span * BASE_CLONE_LENGTH
    start = np.random.default_rng(seed).integers(len(ecoli()) - length)
    return simulate_clones(ecoli()[start : start + length] if real else length, coverage=clones / span, seed=seed)


def figures(libraries: list[CloneLibrary], one_rate: bool) -> list[str]:
    model = OverlapModel(BASE_CLONE_LENGTH, one_rate=one_rate)
    chances = np.concatenate([model.fit(each.fingerprints).pairs(0).p_overlap for each in libraries])
    truth = np.concatenate([each.overlaps(*np.triu_indices(len(each.truth), 1)) > 0 for each in libraries])
    return [
        f"{(chances[truth] > 0.5).mean():.0%}",
        f"{(~truth[chances > 0.99]).sum()} of {(chances > 0.99).sum()}",
        f"{calibration_error(chances, truth):.3f}",
    ]


def rows() -> Iterator[list[object]]:
    for clones, span, runs in SIZES:
        for name, real in (("random", False), ("E. coli", True)):
            libraries = [library(clones, span, real, FIRST_SEED + run) for run in range(runs)]
            yield [clones, span, name, runs, *figures(libraries, False), *figures(libraries, True)]


if __name__ == "__main__":
    measures = ["overlaps found", "false at P > 0.99", "calibration error"]
    print_table(["clones", "genome", "DNA", "runs", *measures, *(f"one rate: {name}" for name in measures)], rows())
