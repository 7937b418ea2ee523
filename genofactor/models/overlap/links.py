"""The pairs that a map is built from: likely overlaps, which seed joins, and their neighbours, which judge them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from genofactor.models.overlap.layout import Links
from genofactor.models.overlap.scorer import Scorer
from genofactor.models.overlap.screen import PAIRS_PER_BATCH

FIRM_REACH = 0.65  # of a clone's length: neighbours further apart than this overlap too little to be sure
FEWEST_GAPS = 0.015  # per clone length of genome, however deep the coverage
ODDS_PER_GAP = 6.7  # in simulation, leaves a false join in 1 or 2 of 100 maps at tenfold coverage
WEAK_SEED_MARGIN = 4.0  # nats; a weak clone's few hits would otherwise be counted once for each neighbour
TWIN_SHARE = 0.7  # of the longer clone: twins overlap by this much, so a link of one bears on the other
CURVE_NODES = 21
TYPICAL_PAIRS = 2000


@dataclass(frozen=True)
class Seeds:
    """Likely overlaps, the likeliest first."""

    a: np.ndarray
    b: np.ndarray
    log_odds: np.ndarray
    twins: np.ndarray


def find_seeds(scorer: Scorer, ranks: np.ndarray, weak: np.ndarray) -> Seeds:
    """Pairs of clones, numbered by ``ranks``, that may be joined."""
    lengths = scorer.library.lengths
    least = _least_log_odds(scorer)
    batches = [np.empty((4, 0))]
    for a, b, log_joint in scorer.likely_pairs(least):
        scores = scorer.grid.summarise(log_joint, a, b)
        twins = scores["length"] > TWIN_SHARE * lengths[a].maximum(lengths[b])
        batches.append(torch.stack([a, b, scores["log_odds"], twins]).cpu().numpy())
    found = np.hstack(batches)
    pairs, odds = found[:2].astype(int), found[2]
    (kept,) = np.nonzero(~weak[pairs].any(0) | (odds > least + WEAK_SEED_MARGIN))
    a, b = np.sort(ranks[pairs[:, kept]], 0)
    order = np.lexsort((b, a, -odds[kept]))
    return Seeds(a[order], b[order], odds[kept][order], found[3, kept][order] > 0)


def link(scorer: Scorer, seeds: Seeds, rows: np.ndarray) -> Links:
    """Score the seeds, and each twin of one end against each twin of the other. Clone ``c`` is row ``rows[c]``."""
    count = len(rows)
    seeded = _symmetric(seeds.a, seeds.b, np.ones(len(seeds.a), bool), count)
    twins = _symmetric(seeds.a, seeds.b, seeds.twins, count) + sparse.eye_array(count, dtype=bool)
    a, b = sparse.triu(twins @ seeded @ twins, 1, "csr").sorted_indices().nonzero()
    row_of = torch.from_numpy(rows).to(scorer.exposure.device)
    stiffness = _stiffness(scorer, row_of)
    gains = np.empty((len(a), CURVE_NODES), np.float32)
    for start in range(0, len(a), PAIRS_PER_BATCH):
        batch = slice(start, start + PAIRS_PER_BATCH)
        left, right = row_of[a[batch]], row_of[b[batch]]
        overlaps = _overlaps(scorer, left, right)
        typical = -(((stiffness[left] * stiffness[right])[:, None] * overlaps) ** 2)
        gains[batch] = (scorer.likelihood.log_ratio(left, right, overlaps) - typical).cpu().numpy()
    curves = _symmetric(a, b, np.arange(1, len(a) + 1, dtype=np.int32), count)
    by_clone = (values[row_of].cpu().numpy() for values in (scorer.library.lengths / 2, stiffness))
    return Links(curves.indptr.astype(np.int64), curves.indices.astype(np.int32), curves.data - 1, gains, *by_clone)


def _least_log_odds(scorer: Scorer) -> float:
    """What a seed needs. Each thin place in the library is a chance for a false join, so it grows with their number."""
    gaps = max(scorer.coverage * math.exp(-FIRM_REACH * scorer.coverage), FEWEST_GAPS) * scorer.genome_in_clones
    return math.log(max(ODDS_PER_GAP * gaps, 1))


def _symmetric(a: np.ndarray, b: np.ndarray, values: np.ndarray, count: int) -> sparse.csr_array:
    upper = sparse.csr_array((values, (a, b)), shape=(count, count))
    return upper + upper.T


def _overlaps(scorer: Scorer, a: Tensor, b: Tensor) -> Tensor:
    shorter = torch.minimum(*scorer.grid.pair_lengths(a, b))
    return torch.linspace(0, 1, CURVE_NODES, dtype=shorter.dtype, device=shorter.device) * shorter


def _stiffness(scorer: Scorer, rows: Tensor) -> Tensor:
    """``(clones,)`` factors of the parabola that arbitrary pairs follow, matched where they overlap by half."""
    exposure = scorer.exposure
    rows = rows[exposure[rows] > 0][: TYPICAL_PAIRS + 1]
    a, b = rows[:-1], rows[1:]
    overlaps = _overlaps(scorer, a, b)[..., :: CURVE_NODES // 2]
    bend = -scorer.likelihood.log_ratio(a, b, overlaps)[:, 1] / (exposure[a] * exposure[b] * overlaps[..., 1]) ** 2
    return exposure * bend.nanmedian().nan_to_num().clamp(min=0) ** 0.25
