"""A first look at a tumour that assumes no purity: its noise, its stretches, and whether any is aberrant."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from genofactor.factors.alleles import Noise, allele_emission
from genofactor.factors.copy_number import COPIES, depth_emission
from genofactor.factors.transitions import Jump, haldane
from genofactor.inference.chain.posterior import chain
from genofactor.models.loh.allelic_noise import fit_noise, starting_noise
from genofactor.models.loh.allelic_signals import Signals, robust_sd

STATE_LENGTH = 1e8  # base pairs; Haldane's β for copy number, which makes about 60 changes in a genome
LEVELS = len(COPIES)  # so that every chain runs on one compiled kernel
FINE_LEVELS = 8 * (2 * LEVELS - 2) + 1
MOST_SITES, MOST_BINS, HETS_PER_BIN = 120_000, 4000, 6
NOISE_ROUNDS = 3
TWO_BANDS = 1.3  # standard deviations of imbalance from which fractions part visibly, and wider noise fits no longer
DEPTH_WAVES = 0.02  # log2; how far GC content and the like shift a long stretch
INHERITED_LENGTH = 1e6  # base pairs; the mean of a run of inherited homozygosity
ABERRANT = 10.0  # nats by which a stretch must beat every explanation that needs no tumour
SITE_ALLOWANCE = 0.005  # nats a site, so that length alone cannot make a slight misfit significant
LINKAGE_ALLOWANCE = 10.0  # nats; neighbouring genotypes are not independent, which matters with no normal
# Inherited duplications and paralogues look imbalanced too, but are shorter than this, or than this share of the input.
GERMLINE_LENGTH, GERMLINE_SHARE = 4e6, 0.03


@dataclass(frozen=True)
class Survey:
    """``G`` stretches of even imbalance and depth, in genome order.

    Attributes:
        noise: Of the alleles.
        alleles: ``(G, FINE_LEVELS)`` log-likelihoods at ``imbalance_levels``, less each stretch's best.
        inherited: ``(G,)`` the same, for a run of inherited homozygosity of that length; a normal rules it out.
        depth, depth_weight: ``(G,)`` mean log2 ratios, and the summed weights behind them.
        depth_variance: Of a site of weight 1, with what neighbours share counted in.
        sites, bases: ``(G,)`` sizes.
        evidence: ``(G,)`` nats for an aberration.
        aberrant: Whether the tumour differs from a normal genome at all.
    """

    signals: Signals
    noise: Noise
    alleles: Tensor
    inherited: Tensor
    depth: Tensor
    depth_weight: Tensor
    depth_variance: float
    sites: Tensor
    bases: Tensor
    evidence: Tensor
    aberrant: bool


@dataclass(frozen=True)
class Runs:
    """Consecutive sites of a pair in groups that never cross from one chromosome to the next."""

    of_site: Tensor  # (T,)
    first: Tensor  # (runs,) sites
    bases: Tensor  # (runs,)
    gaps: Tensor  # (runs - 1,)

    @classmethod
    def beginning(cls, signals: Signals, sites: Tensor) -> "Runs":
        """Runs that begin at these sites, and with each chromosome."""
        pair = signals.pair
        begins, chromosomes = torch.zeros_like(pair.sex_linked), pair.lengths.cumsum(0) - pair.lengths
        begins[sites] = begins[chromosomes] = True
        first = begins.nonzero()[:, 0]
        start, end = pair.positions[first], pair.positions[first.roll(-1) - 1]
        gaps = ((start + end).diff() / 2).masked_fill(torch.isin(first[1:], chromosomes), torch.inf)
        return cls(begins.cumsum(0) - 1, first, (end - start + 1).float(), gaps)

    def total(self, values: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """``(runs, ...)`` sums of ``(n, ...)`` values at those sites."""
        return values.new_zeros(len(self.first), *values.shape[1:]).index_add_(0, self.of_site[rows], values)

    def best_path(self, evidence: Tensor) -> Tensor:
        return chain(evidence, sticky(self.gaps, evidence.new_full((LEVELS,), 1 / LEVELS))).map()


def sticky(gaps: Tensor, prior: Tensor) -> Jump:
    """Haldane's transition, at the length of copy-number changes."""
    return haldane(gaps, prior, beta=STATE_LENGTH)


def imbalance_levels(count: int, like: Tensor) -> Tensor:
    """``(count,)`` from 0 to 0.5, closest at the two ends, where low and high purities are told apart."""
    even = torch.linspace(0, 1, count, device=like.device)
    return even / 4 + (1 - (torch.pi * even).cos()) / 8


def survey(signals: Signals) -> Survey:
    thinned = slice(None, None, -(-len(signals.rows) // MOST_SITES))
    alleles, rows, weight = signals.alleles[thinned], signals.rows[thinned], signals.weight[thinned]
    noise = starting_noise(signals.parameters, weight)
    per_bin = max(round(HETS_PER_BIN * float(1 + noise["aa_odds"] + noise["bb_odds"])), len(rows) // MOST_BINS)
    bins, levels = Runs.beginning(signals, rows[per_bin::per_bin]), imbalance_levels(LEVELS, weight)

    def binned(levels: Tensor) -> Tensor:
        return bins.total((weight * allele_emission(alleles, levels[:, None], noise)).T, rows)

    for _ in range(NOISE_ROUNDS):
        imbalance = levels[bins.best_path(binned(levels))][bins.of_site[rows]]
        noise = fit_noise(alleles, _beyond_noise(imbalance, signals, noise), signals.parameters, noise)
    table = binned(imbalance_levels(2 * LEVELS - 1, weight))
    depth, depth_weight = _mean_depth(signals, bins)
    variance = _depth_variance(depth, depth_weight)
    paths = torch.stack([bins.best_path(table[:, ::2]), _depth_path(bins, depth, depth_weight, variance)])
    stretches = Runs.beginning(signals, bins.first[1:][paths.diff().any(0)])

    fine = _interpolate(stretches.total((table - table.amax(1, keepdim=True)), bins.first))
    fine -= fine.amax(1, keepdim=True)
    inherited = _as_inherited(fine, signals, noise) - stretches.bases / INHERITED_LENGTH
    sites = stretches.total(weight, rows)
    evidence = -(_as_balanced(fine, signals, noise) + _allowance(sites, signals)).maximum(inherited)
    beyond_germline = _longer_than_germline_variants(sites, stretches.bases) | signals.pair.paired
    aberrant = bool(((evidence > ABERRANT) & beyond_germline).any())
    return Survey(
        *(signals, noise, fine, inherited, *_mean_depth(signals, stretches), variance),
        *(sites, stretches.bases, evidence, aberrant),
    )


def _as_balanced(alleles: Tensor, signals: Signals, noise: Noise) -> Tensor:
    return alleles[:, imbalance_levels(FINE_LEVELS, alleles) <= signals.alleles.resolution(noise)].amax(1)


def _as_inherited(alleles: Tensor, signals: Signals, noise: Noise) -> Tensor:
    homozygous = imbalance_levels(FINE_LEVELS, alleles) >= 0.5 - signals.alleles.faintest(noise)
    return alleles[:, homozygous].amax(1) - (torch.inf if signals.pair.paired else 0)


def _allowance(sites: Tensor, signals: Signals) -> Tensor:
    """Nats that a balanced stretch may lose to what the model leaves out."""
    return SITE_ALLOWANCE * sites + (0 if signals.pair.paired else LINKAGE_ALLOWANCE)


def _longer_than_germline_variants(sites: Tensor, bases: Tensor) -> Tensor:
    """A few sites that span a gap in a panel do not make a long stretch."""
    length = torch.minimum(bases, sites / sites.sum() * bases.sum())
    return length > (GERMLINE_SHARE * bases.sum()).clamp(max=GERMLINE_LENGTH)


def _beyond_noise(imbalance: Tensor, signals: Signals, noise: Noise) -> Tensor:
    """Imbalances, with 0 for those that wider noise explains as well: the slight, and any that the whole genome has."""
    lowest = float(imbalance.quantile(0.1))
    shared = lowest if lowest < TWO_BANDS * signals.alleles.spread(noise) else 0
    return imbalance * (imbalance**2 > shared**2 + signals.alleles.resolution(noise) ** 2)


def _mean_depth(signals: Signals, runs: Runs) -> tuple[Tensor, Tensor]:
    if signals.depth is None:
        return torch.zeros_like(runs.bases), torch.zeros_like(runs.bases)
    weight = runs.total(signals.depth.weight)
    return (runs.total(signals.depth.weight * signals.depth.ratio) / weight).nan_to_num(), weight


def _depth_variance(depth: Tensor, weight: Tensor) -> float:
    """From bins that are two apart, so that noise which neighbouring sites share is counted."""
    depth, weight = depth[weight > 0], weight[weight > 0]
    steps = (depth[2:] - depth[:-2]) / (1 / weight[2:] + 1 / weight[:-2]).sqrt()
    return max(robust_sd(steps), DEPTH_WAVES) ** 2 if len(steps) else 1.0


def _depth_path(bins: Runs, depth: Tensor, weight: Tensor, variance: float) -> Tensor:
    low, high = depth.quantile(depth.new_tensor([0.005, 0.995]))
    levels = low + (high - low) * torch.linspace(0, 1, LEVELS, device=depth.device)
    # A depth between two levels must not flicker between them.
    precision = 1 / (variance / weight + DEPTH_WAVES**2 + (levels[1] - levels[0]) ** 2 / 4)
    return bins.best_path(depth_emission(depth, precision, levels))


def _interpolate(table: Tensor) -> Tensor:
    """``(G, FINE_LEVELS)`` by the parabola through the three nearest levels. Likelihood is even in the imbalance."""
    last = table.shape[1] - 1
    place = torch.linspace(0, last, FINE_LEVELS, device=table.device)
    nearest = place.round().long().clamp(max=last - 1)
    before, at, after = (pad(table, (1, 0), mode="reflect")[:, nearest + shift] for shift in range(3))
    offset = place - nearest
    curve = at + offset * (after - before) / 2 + offset**2 * (after - 2 * at + before) / 2
    # Where calls make a step, a parabola overshoots beside it.
    flat = (before == at) | (at == after)
    return torch.where(flat, at, curve)
