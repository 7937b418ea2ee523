"""What single rows and columns reveal: each probe's site rate, and each clone's sensitivity and background."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from genofactor.models.overlap.fingerprints import MISSING, row_blocks
from genofactor.models.overlap.sites import MAX_MEAN_SITES, Response

PROBE_GROUPS = 32  # of similar rate, pooled when a clone is fitted
REPRESENTATIVES = 128  # clones that stand for all when rates are fitted
ROUNDS = 2
SCORING_STEPS = 6
FEWEST_SITES = 1e-7  # per clone: the rate of a probe that gives no more hits than noise does
SENSITIVITY_RANGE = (1e-3, 10.0)
CHANCE_ERRORS = 2.0  # standard errors by which a sound clone's sensitivity strays from 1 by chance
BACKGROUND_EVIDENCE = 8.0  # nats that a clone's own background must gain; chance gives this to 1 clone in 30,000
SMALLEST_HAZARD = 1e-9


@dataclass(frozen=True, eq=False)
class Library:
    """Fingerprints on a device, with the probes in order of their share of hits.

    Attributes:
        cells: ``(clones, probes)`` int8.
        lengths: ``(clones,)`` base pairs.
        typical_length: The median length.
        hits, seen: ``(clones, groups)`` counts of ones, and of cells that are not missing, in each group of probes.
        probe_hits, probe_seen: ``(probes,)`` the same counts down each column, over the usable clones.
        groups: ``(probes, groups)`` which group each probe is in.
    """

    cells: Tensor
    lengths: Tensor
    typical_length: float
    hits: Tensor
    seen: Tensor
    probe_hits: Tensor
    probe_seen: Tensor
    groups: Tensor

    @classmethod
    def count(cls, cells: Tensor, lengths: Tensor) -> Self:
        probes = cells.shape[1]
        group = torch.arange(probes, device=cells.device) * min(PROBE_GROUPS, probes) // probes
        groups = torch.nn.functional.one_hot(group).float()
        by_clone, by_probe = [], lengths.new_zeros(2, probes)
        for rows in row_blocks(*cells.shape):
            marks = torch.stack([cells[rows].clamp(min=0), (cells[rows] - MISSING).clamp(max=1)]).float()
            by_clone.append(marks @ groups)
            by_probe += _usable(*by_clone[-1]).float() @ marks
        hits, seen = torch.cat(by_clone, 1).double()
        return cls(cells, lengths, float(lengths.median()), hits, seen, by_probe[0], by_probe[1], groups.double())

    @cached_property
    def usable(self) -> Tensor:
        """``(clones,)`` false for blank and saturated clones, which say nothing of where they lie."""
        return _usable(self.hits, self.seen)

    @cached_property
    def complete(self) -> bool:
        return bool(self.seen.sum() == self.cells.numel())

    @cached_property
    def equal_lengths(self) -> bool:
        return bool(self.lengths.min() == self.lengths.max())

    @cached_property
    def hit_share(self) -> Tensor:
        """``()`` share of ones among all cells, kept off 0 and 1."""
        return (self.probe_hits.sum() + 0.5) / (self.probe_seen.sum() + 1)

    @cached_property
    def probe_shares(self) -> Tensor:
        """``(probes,)`` share of ones in each column, as if it had one more clone, of the overall share."""
        return (self.probe_hits + self.hit_share) / (self.probe_seen + 1)

    def pair_counts(self, a: Tensor, b: Tensor) -> Tensor:
        """``(pairs, 4)`` numbers of probes that read 00, 01, 10 and 11."""
        cells = self.cells
        counts = cells.new_empty(len(a), 4, dtype=torch.int32)
        for pairs in row_blocks(len(a), cells.shape[1]):
            x, y = cells.index_select(0, a[pairs]), cells.index_select(0, b[pairs])
            read = ((x | y) + 1).clamp(max=1)  # MISSING is −1, with every bit set
            x, y = x & read, y & read
            total, in_a, in_b, both = (marks.sum(1, dtype=torch.int32) for marks in (read, x, y, x & y))
            counts[pairs] = torch.stack([total - in_a - in_b + both, in_b - both, in_a - both, both], 1)
        return counts.double()


@dataclass(frozen=True, eq=False)
class Calibration:
    """The parameters that fix how likely each cell is to read 1.

    Attributes:
        response: The noise, with the site counts summed out.
        rates: ``(probes,)`` sites per base pair.
        sensitivity: ``(clones,)`` share of its sites that a clone exposes, relative to the median clone.
        background: ``(clones,)`` hazard of spurious hits beyond the noise's own.
    """

    response: Response
    rates: Tensor
    sensitivity: Tensor
    background: Tensor

    def hazards(self, lengths: Tensor, clones: Tensor | slice, rates: Tensor) -> tuple[Tensor, Tensor]:
        """``(clones, rates)`` −log chance of reading 0, and its slope in the mean site count."""
        length = lengths[clones, None]
        hazard, slope = self.response(rates * self.sensitivity[clones, None] * length, length)
        return (hazard + self.background[clones, None]).clamp(min=SMALLEST_HAZARD), slope


def calibrate_one_rate(library: Library, response: Response, rate: float | None) -> Calibration:
    """Every probe at one rate, taken from the share of hits unless it is given, and all clones alike."""
    ones = torch.ones_like(library.lengths)
    alike = Calibration(response, ones[:0], ones, 0 * ones)
    shared = _rates(library, alike, library.hit_share[None]) if rate is None else rate * ones[:1]
    return Calibration(response, shared.expand(library.cells.shape[1]), ones, 0 * ones)


def calibrate(library: Library, response: Response, shares: Tensor) -> Calibration:
    """The rates that give these ``(probes,)`` shares of hits and a sensitivity for each clone, each fitted in turn."""
    fitted = calibrate_one_rate(library, response, 0)
    for _ in range(ROUNDS):
        rates = _rates(library, fitted, shares)
        fitted = Calibration(response, rates, *_clone_effects(library, response, rates))
    return Calibration(response, _rates(library, fitted, shares), fitted.sensitivity, fitted.background)


def _usable(hits: Tensor, seen: Tensor) -> Tensor:
    return (hits.sum(-1) > 0) & (hits.sum(-1) < seen.sum(-1))


def _rates(library: Library, clones: Calibration, shares: Tensor) -> Tensor:
    """The rates at which these clones would show these shares of hits."""
    (usable,) = (library.usable | ~library.usable.any()).nonzero(as_tuple=True)
    ranked = usable[((clones.sensitivity * library.lengths) + clones.background)[usable].argsort()]
    chosen = ranked[((torch.arange(REPRESENTATIVES) + 0.5) * len(ranked) / REPRESENTATIVES).long()]
    nodes = np.geomspace(FEWEST_SITES, MAX_MEAN_SITES, 256) / library.typical_length
    zero = (-clones.hazards(library.lengths, chosen, shares.new_tensor(nodes))[0]).exp().mean(0)
    reachable = (1 - shares).clamp(min=1.02 * zero.min())  # some noise leaves zeros however many sites there are
    rising, wanted = (-zero.log()).cummax(0).values, -reachable.log()
    return shares.new_tensor(np.interp(wanted.cpu().numpy(), rising.cpu().numpy(), nodes))


def _clone_effects(library: Library, response: Response, rates: Tensor) -> tuple[Tensor, Tensor]:
    """Each clone's sensitivity and background, departing from a sound clone's only as far as its row demands."""
    group_rates = rates @ library.groups / library.groups.sum(0)
    plain, noisy = (
        torch.cat(
            [_score_rows(library, rows, response, group_rates, free) for rows in row_blocks(len(library.hits), 512)], 1
        )
        for free in (False, True)
    )
    sensitivity, background, error, _ = torch.where(noisy[-1] > plain[-1] + BACKGROUND_EVIDENCE, noisy, plain)
    median = sensitivity[library.usable].nanmedian().nan_to_num(1)
    departure = sensitivity / median - 1
    kept = (1 - (CHANCE_ERRORS * error / median / departure) ** 2).clamp(min=0)  # the non-negative garrote
    return torch.where(library.usable, 1 + kept * departure, 0), background * library.usable


def _score_rows(library: Library, rows: slice, response: Response, rates: Tensor, with_background: bool) -> Tensor:
    """``(4, rows)`` sensitivity, background, the former's standard error and log-likelihood, by Fisher scoring."""
    hits, seen, lengths = library.hits[rows], library.seen[rows], library.lengths[rows, None]
    sensitivity, background = torch.ones_like(lengths), torch.zeros_like(lengths)
    for _ in range(SCORING_STEPS):
        hazard, slope = response(rates * lengths * sensitivity, lengths)
        hazard = (hazard + background).clamp(min=SMALLEST_HAZARD)
        chance, slope = -torch.expm1(-hazard), slope * rates * lengths
        score, weight = hits / chance - seen, seen * (1 - chance) / chance
        total, cross, information = ((weight * slope**power).sum(1, keepdim=True) + 1e-9 for power in range(3))
        own, common = (score * slope).sum(1, keepdim=True), score.sum(1, keepdim=True)
        if with_background:
            step = (common * information - own * cross) / (1.001 * total * information - cross**2)
            step = step.clamp(max=1).maximum(-background)
            background, own = background + step, own - cross * step
        sensitivity = (
            (sensitivity + own / information).clamp(sensitivity / 4, sensitivity * 2).clamp(*SENSITIVITY_RANGE)
        )
    log_likelihood = (hits * chance.log() - (seen - hits) * hazard).sum(1, keepdim=True)
    return torch.cat([sensitivity, background, information.rsqrt(), log_likelihood], 1).T
