"""What the clone-overlap experiments share: the scores that are compared, and how they are judged."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import binom

from experiments.measuring import DATA
from genofactor.io.fasta import read_fasta
from genofactor.simulate.clones import BASE_CLONE_LENGTH, BASE_GENOME_LENGTH, CloneLibrary, MapErrors, simulate_clones

CALIBRATION_BINS = 10
MAP_HEADER = ["big error", "any pair off by a clone length", "one contig", "mean neighbour error (kb)"]


@cache
def ecoli() -> bytes:
    (sequence,) = read_fasta(DATA / "clones" / "ecoli_k12" / "ecoli_k12.fa.gz").values()
    return sequence


def ecoli_window(seed: int, failed: float) -> CloneLibrary:
    """The base scenario, on a random megabase of E. coli."""
    start = np.random.default_rng(seed).integers(len(ecoli()) - BASE_GENOME_LENGTH)
    return simulate_clones(ecoli()[start : start + BASE_GENOME_LENGTH], failed=failed, seed=seed)


def peer_scores(cells: np.ndarray) -> dict[str, np.ndarray]:
    """The usual similarities, for all pairs ``a < b`` in order. Higher means more alike."""
    a, b = np.triu_indices(len(cells), 1)
    cells, probes = cells.astype(float), cells.shape[1]
    both, hits = (cells @ cells.T)[a, b], cells.sum(1)
    fewer, more = np.minimum(hits[a], hits[b]), np.maximum(hits[a], hits[b])
    with np.errstate(all="ignore"):
        standardised = np.nan_to_num((cells - cells.mean(0)) / cells.std(0))
        scores = {
            "Pearson": np.corrcoef(cells)[a, b],
            "Pearson, columns standardised": np.corrcoef(standardised)[a, b],
            "Jaccard": both / (fewer + more - both),
            "Hamming": 2 * both - fewer - more,
            # The chance of so many coincidences among the smaller set, with a probe in place of a band.
            "Sulston": -binom.logsf(both - 1, fewer, more / probes),
        }
    return {name: np.nan_to_num(score, posinf=1e6) for name, score in scores.items()}


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Mean gap between stated and observed frequency, over equal bins of probability weighted by their pairs."""
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - truth)).sum() / len(truth))


def map_row(runs: Iterable[MapErrors]) -> Sequence[str]:
    """Shares of runs, and the mean error, under ``MAP_HEADER``."""
    errors = pd.DataFrame(runs)
    shares = errors.big_errors > 0, errors.worst_error > BASE_CLONE_LENGTH, errors.contigs == 1
    return [*(f"{share.mean():.1%}" for share in shares), f"{errors.mean_error.mean() / 1000:.2f}"]
