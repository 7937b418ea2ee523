"""Mayraz and Shamir's base scenario: the score beside the usual similarities, and the maps built from it."""

import argparse
import math
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from experiments.measuring import print_table
from experiments.overlap_scores import MAP_HEADER, calibration_error, map_row, peer_scores
from genofactor.factors.hybridization import hybridization
from genofactor.models.overlap.model import OverlapModel
from genofactor.models.overlap.sites import log_pair_chances
from genofactor.simulate.clones import BASE_CLONE_LENGTH, BASE_GENOME_LENGTH, map_errors, simulate_clones

LENGTH, RATE, MISS, SPURIOUS = BASE_CLONE_LENGTH, 2 / 4**8, 0.2, 0.05
TRUE = {"genome_length": BASE_GENOME_LENGTH, "one_rate": True, "site_rate": RATE, "miss": MISS, "spurious": SPURIOUS}
MODELS = {
    "default, all fitted": {},
    "one rate, all fitted": {"one_rate": True},
    "one rate, true parameters": TRUE,
    "as published: counts up to 5": TRUE | {"max_count": 5},
}


def closed_form_gap() -> float:
    """The largest difference between the engine's sum and the closed form, over rates, lengths and overlaps."""
    axes = ([0.1, 1.0, 2.0, 8.0], [0.25, 0.5, 1.0], [0.0, 0.1, 0.5, 0.9, 1.0])
    rate, length_b, share = torch.cartesian_prod(*(torch.tensor(axis, dtype=torch.float64) for axis in axes)).T
    rate, length_b, length_a = rate * RATE, length_b * LENGTH, torch.full_like(rate, LENGTH)
    spurious_rate = -math.log1p(-SPURIOUS) / LENGTH
    noise = partial(hybridization, miss=MISS, spurious_rate=spurious_rate)
    summed = log_pair_chances(noise, rate, share * length_b, length_a, length_b).exp().flatten(1)
    qa, qb = (torch.exp(-(rate * (1 - MISS) + spurious_rate) * length) for length in (length_a, length_b))
    delta = qa * qb * torch.expm1(rate * (1 - MISS) ** 2 * share * length_b)
    closed = [qa * qb + delta, qa * (1 - qb) - delta, (1 - qa) * qb - delta, (1 - qa) * (1 - qb) + delta]
    return float((summed - torch.stack(closed, 1)).abs().max())


def scores(seeds: int) -> None:
    libraries = [simulate_clones(seed=seed) for seed in range(seeds)]
    lengths = [library.overlaps(*np.triu_indices(len(library.truth), 1)) for library in libraries]

    def ranking(runs: list[np.ndarray]) -> list[str]:
        measures = (average_precision_score, roc_auc_score)
        return [f"{np.mean([of(t > 0, run) for t, run in zip(lengths, runs, strict=True)]):.3f}" for of in measures]

    def model_row(options: dict) -> list[str]:
        runs = [OverlapModel(LENGTH, **options).fit(library.fingerprints).pairs(0) for library in libraries]
        pairs, true = pd.concat(runs), np.concatenate(lengths)
        single = [calibration_error(run.p_overlap.to_numpy(), t > 0) for run, t in zip(runs, lengths, strict=True)]
        covered = (pairs.length_low <= true) & (true <= pairs.length_high)
        return [
            *ranking([run.log_odds for run in runs]),
            f"{calibration_error(pairs.p_overlap.to_numpy(), true > 0):.4f} ({np.mean(single):.4f})",
            f"{(pairs.length - true).abs()[true > 0].mean() / LENGTH:.4f}",
            f"{covered[true > 0].mean():.1%} ({covered[pairs.p_overlap > 0.5].mean():.1%})",
        ]

    header = ["score", "average precision", "AUROC", "calibration error (one run)", "length error", "interval covers"]
    print_table(header, ([name, *model_row(options)] for name, options in MODELS.items()))
    peers = [peer_scores(library.fingerprints.to_numpy()) for library in libraries]
    print_table(header[:3], ([name, *ranking([run[name] for run in peers])] for name in peers[0]))


def maps(seeds: int) -> None:
    libraries = (simulate_clones(seed=seed) for seed in range(seeds))
    runs = (map_errors(OverlapModel(LENGTH).fit(each.fingerprints).assemble(), each.truth) for each in libraries)
    print_table(["runs", *MAP_HEADER], [[seeds, *map_row(runs)]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--score-runs", type=int, default=20)
    parser.add_argument("--map-runs", type=int, default=400)
    arguments = parser.parse_args()
    print(f"Engine against closed form: {closed_form_gap():.1e}\n")
    for experiment, runs in ((scores, arguments.score_runs), (maps, arguments.map_runs)):
        if runs:
            experiment(runs)
