"""A first look at a tumour that assumes no purity: its noise, and its stretches of even imbalance and depth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from genofactor.factors.alleles import Noise, allele_emission
from genofactor.factors.copy_number import COPIES, depth_emission
from genofactor.factors.transitions import Jump, haldane
from genofactor.inference.chain.posterior import ChainPosterior, chain
from genofactor.models.loh.allelic.noise import fit_noise, starting_noise
from genofactor.models.loh.allelic.signals import Signals, robust_sd, thin

STATE_LENGTH = 1e8  # base pairs; Haldane's β for copy number, which makes about 60 changes in a genome
LEVELS = len(COPIES)  # so that every chain runs on one compiled kernel
FINE_LEVELS = 8 * (2 * LEVELS - 2) + 1
MOST_SITES, HETS_PER_BIN = 120_000, 6
FEWEST_BINS, MOST_BINS = 300, 4000  # with fewer, a panel's bins would span its changes of copy number
NOISE_ROUNDS = 3
TWO_BANDS = 1.3  # standard deviations of imbalance from which fractions part visibly, and wider noise fits no longer
LEAST_WAVES = 0.02  # log2; how far GC content and the like shift a long stretch, in the best of samples
WAVE_SHARE = 0.01  # of the input: the distance over which that shift is measured


@dataclass(frozen=True)
class Survey:
    """``G`` stretches of even imbalance and depth, in genome order.

    Attributes:
        noise: Of the alleles.
        alleles: ``(G, FINE_LEVELS)`` log-likelihoods at ``imbalance_levels``, less each stretch's best.
        depth, depth_weight: ``(G,)`` mean log2 ratios, and the summed weights behind them.
        depth_variance: Of a site of weight 1, with what neighbours share counted in.
        depth_waves: How far a whole stretch may lie from its true depth, in log2.
        sites, bases: ``(G,)`` sizes.
        of_site: ``(T,)`` the stretch of each site.
    """

    signals: Signals
    noise: Noise
    alleles: Tensor
    depth: Tensor
    depth_weight: Tensor
    depth_variance: float
    depth_waves: float
    sites: Tensor
    bases: Tensor
    of_site: Tensor

    def best_between(self, least: float, most: float) -> Tensor:
        """``(G,)`` each stretch's best log-likelihood in a range of imbalance."""
        levels = imbalance_levels(FINE_LEVELS, self.alleles)
        return self.alleles[:, (levels >= least) & (levels <= most)].amax(1)

    def as_balanced(self) -> Tensor:
        """``(G,)`` each stretch's best log-likelihood with no more imbalance than uneven noise explains."""
        return self.best_between(0, self.signals.alleles.resolution(self.noise))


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

    def infer(self, evidence: Tensor) -> ChainPosterior:
        return chain(evidence, sticky(self.gaps, evidence.new_full((LEVELS,), 1 / LEVELS)))


def sticky(gaps: Tensor, prior: Tensor) -> Jump:
    """Haldane's transition, at the length of copy-number changes."""
    return haldane(gaps, prior, beta=STATE_LENGTH)


def imbalance_levels(count: int, like: Tensor) -> Tensor:
    """``(count,)`` from 0 to 0.5, closest at the two ends, where low and high purities are told apart."""
    even = torch.linspace(0, 1, count, device=like.device)
    return even / 4 + (1 - (torch.pi * even).cos()) / 8


def nearest_level(imbalance: Tensor) -> Tensor:
    """Indices into the fine levels."""
    levels = imbalance_levels(FINE_LEVELS, imbalance)
    return torch.bucketize(imbalance, (levels[1:] + levels[:-1]) / 2)


def survey(signals: Signals) -> Survey:
    thinned = thin(signals.rows, MOST_SITES)
    alleles, rows, weight = signals.alleles[thinned], signals.rows[thinned], signals.weight[thinned]
    noise = starting_noise(signals.parameters, weight)
    per_bin = round(HETS_PER_BIN * float(1 + noise["aa_odds"] + noise["bb_odds"]))
    per_bin = max(min(per_bin, len(rows) // FEWEST_BINS), len(rows) // MOST_BINS, 1)
    bins, levels = Runs.beginning(signals, rows[per_bin::per_bin]), imbalance_levels(LEVELS, weight)

    def binned(levels: Tensor, noise: Noise) -> Tensor:
        return bins.total((weight * allele_emission(alleles, levels[:, None], noise)).T, rows)

    for _ in range(NOISE_ROUNDS):
        imbalance = levels[bins.infer(binned(levels, noise)).map()][bins.of_site[rows]]
        noise = fit_noise(alleles, _beyond_noise(imbalance, signals, noise), signals.parameters, noise)
    # On few sites, the rounds can settle on narrow noise by taking its tails for imbalance.
    flat = fit_noise(alleles, torch.zeros_like(weight), signals.parameters, noise)
    if binned(levels[:1], flat).sum() > bins.infer(binned(levels, noise)).log_partition:
        noise = flat
    table = binned(imbalance_levels(2 * LEVELS - 1, weight), noise)
    depth, depth_weight = _mean_depth(signals, bins)
    variance = _depth_variance(depth, depth_weight)
    by_alleles = bins.infer(table[:, ::2]).map()
    waves = _depth_waves(depth, depth_weight, variance, by_alleles)
    paths = torch.stack([by_alleles, _depth_path(bins, depth, variance / depth_weight + waves**2)])
    stretches = Runs.beginning(signals, bins.first[1:][paths.diff().any(0)])

    fine = _interpolate(stretches.total(table - table.amax(1, keepdim=True), bins.first))
    fine -= fine.amax(1, keepdim=True)
    sizes = stretches.total(weight, rows), stretches.bases
    return Survey(signals, noise, fine, *_mean_depth(signals, stretches), variance, waves, *sizes, stretches.of_site)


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
    return max(robust_sd(steps), LEAST_WAVES) ** 2 if len(steps) else 1.0


def _depth_waves(depth: Tensor, weight: Tensor, variance: float, imbalance: Tensor) -> float:
    """How far depth drifts beyond its noise, between distant bins whose alleles show no change of copy number."""
    lag = max(int(len(depth) * WAVE_SHARE), 1)
    alike = (imbalance[lag:] == imbalance[:-lag]) & (weight[lag:] * weight[:-lag] > 0)
    drift = robust_sd((depth[lag:] - depth[:-lag])[alike]) ** 2 / 2 - variance / float(weight.median().clamp(min=1))
    return drift**0.5 if drift > LEAST_WAVES**2 else LEAST_WAVES


def _depth_path(bins: Runs, depth: Tensor, variance: Tensor) -> Tensor:
    low, high = depth.quantile(depth.new_tensor([0.005, 0.995]))
    levels = low + (high - low) * torch.linspace(0, 1, LEVELS, device=depth.device)
    # A depth between two levels must not flicker between them.
    precision = 1 / (variance + (levels[1] - levels[0]) ** 2 / 4)
    return bins.infer(depth_emission(depth, precision, levels)).map()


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
